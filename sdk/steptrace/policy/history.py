"""What a task has done so far, as far as a policy cares. Gate and backtest each keep one."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import (
    has_answer,
    has_failed,
    has_usage,
    intent,
)
from steptrace.event.fields import ERROR_FIELDS
from steptrace.event.returned import failure_in


def costs_money(step: Step) -> bool:
    """A model call that failed without usage, or that a mock answered, is taken to be free."""
    if step.get("cost_usd") or has_usage(step):
        return True
    return step["kind"] == "model" and not has_failed(step) and not step.get("replayed")


class History:
    """Only calls that were let through belong in it. It is not safe across threads."""

    def __init__(self) -> None:
        self.steps: set[str] = set()
        self.calls: Counter[str] = Counter()
        self.spent_usd = 0.0
        self.unpriced: set[str] = set()
        self.failures_in_a_row = 0
        self.possible_failures_in_a_row = 0
        """The same, had every call with no recorded result failed."""
        self.refusals: dict[str, dict[str | None, str | None]] = {}
        """By tool and intent, the non-retryable code; ``None`` where no result was recorded."""
        self._costs: dict[str, float] = {}

    def spend(self, step_id: str, cost_usd: float | None) -> None:
        """A later figure for a step replaces the earlier. ``None`` is a call with no price."""
        if cost_usd is not None:
            self.unpriced.discard(step_id)
            self.spent_usd = round(self.spent_usd + cost_usd - self._costs.get(step_id, 0), 12)
            self._costs[step_id] = cost_usd
        elif step_id not in self._costs:
            self.unpriced.add(step_id)

    def finish(self, call: Step, non_retryable: Sequence[str]) -> None:
        """Take in how a call ended."""
        failed, code = _ending(call, non_retryable)
        self.failures_in_a_row = self.failures_in_a_row + 1 if failed else 0
        possible = self.possible_failures_in_a_row + 1
        self.possible_failures_in_a_row = 0 if failed is False else possible
        if non_retryable and (code or failed is None):
            refused = self.refusals.setdefault(call.get("tool_name", ""), {})
            key = intent(call)
            refused[key] = refused.get(key) or code


def _ending(call: Step, non_retryable: Sequence[str]) -> tuple[bool | None, str | None]:
    """Whether the call failed, if that is known, and with which of the codes."""
    # What a server's own settings made of a result, the gate cannot know.
    left_out = call.get("derived", ()) if "tool_result" in call else ()
    said = [str(call.get(name)) for name in ERROR_FIELDS if name in call and name not in left_out]
    if not said and not has_answer(call):
        return None, None
    result = _parsed(call.get("tool_result"))
    if failure := failure_in(result):
        said += [failure.code or "", failure.message or ""]
    stated: list[str] = []
    if isinstance(result, dict):
        stated = [str(result[name]) for name in ("code", "error_code") if name in result]
    for code in non_retryable:
        whole_word = rf"(?<![A-Za-z0-9_-]){re.escape(code)}(?![A-Za-z0-9_-])"
        # In a message, a number is as likely to be an amount as a code.
        inside = not code.isdigit() and any(re.search(whole_word, text) for text in said)
        if inside or code in stated or code in said:
            return True, code
    return bool(said), None


def _parsed(result: Any) -> Any:
    if isinstance(result, str) and result.lstrip()[:1] == "{":
        with suppress(ValueError, RecursionError):
            return json.loads(result)
    return result
