"""What a colour means. Pages, reports and the terminal each have a colour for each tone."""

from typing import Literal

Tone = Literal["good", "bad", "warn", "info", "accent", "neutral"]

OUTCOME_TONES: dict[str, Tone] = {
    "completed": "good",
    "failed": "bad",
    "budget_exhausted": "bad",
    "abandoned": "bad",
    "unknown": "warn",
    "escalated": "warn",
    "awaiting_approval": "info",
    "running": "info",
    "unreported": "neutral",
}
