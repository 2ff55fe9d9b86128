"""What ``/v1/alerts`` returns."""

from typing import Literal

from typing_extensions import TypedDict

from steptrace_analysis.review.shapes import Cause, TaskSearch

State = Literal["firing", "resolved"]


class Delivery(TypedDict):
    waiting: list[State]
    """The messages that the webhook has yet to take, in order."""
    attempts: int
    """The failed ones, for the first of those messages."""
    next_attempt_at: str | None
    error: str | None
    """Why the last attempt failed. It never holds the webhook's address."""


class Alert(TypedDict):
    """One period during which a rule fired."""

    alert_id: str
    rule: str
    kind: str
    fired_at: str
    message: str
    value: float | None
    cause: Cause | None
    search: TaskSearch
    clear_since: str | None
    """Since when the rule has held again, while the alert waits to resolve."""
    resolved_at: str | None
    resolution: str | None
    delivery: Delivery
