"""Whether a rule is broken, and what that does to its alert."""

import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta

from steptrace.times import from_iso, to_iso
from steptrace_analysis.alerts.rules import Budget, Jump, Rule, Threshold
from steptrace_analysis.alerts.shapes import Alert, Delivery
from steptrace_analysis.review.cube import Pair
from steptrace_analysis.review.metrics import SCORE_PREFIX
from steptrace_analysis.review.shapes import Cause, TaskSearch
from steptrace_analysis.review.tally import difference

_JUMP_Z = 3
"""A rule is checked all day long, so it asks for more than the usual two standard errors."""


@dataclass(frozen=True)
class Reading:
    is_broken: bool | None
    """``None`` when there are too few tasks to say."""
    message: str
    value: float | None
    search: TaskSearch
    cause: Cause | None = None


def crosses(rule: Threshold, value: float) -> bool:
    too_high = rule.above is not None and value > rule.above
    return too_high or (rule.below is not None and value < rule.below)


def jumps(rule: Jump, pair: Pair, *, is_firing: bool) -> bool | None:
    """Firing needs a significant change. Too few tasks, as at night, resolve no alert."""
    if not pair.is_enough or min(pair.before.tasks, pair.after.tasks) < rule.min_tasks:
        return None
    falls = rule.metric == "success_rate" or rule.metric.startswith(SCORE_PREFIX)
    up = (rule.direction or ("down" if falls else "up")) == "up"
    low, high = (tally.ratio for tally in (pair if up else reversed(pair)))
    if rule.metric == "success_rate":
        low, high = 1 - high, 1 - low
    is_large = high > low and high >= rule.factor * low
    return is_large and (is_firing or abs(difference(*pair).z) >= _JUMP_Z)


def advance(
    rule: Rule, alert: Alert | None, reading: Reading, now: datetime, resolve_after: timedelta
) -> Alert | None:
    """The rule's alert after this reading, or ``None`` when the reading changes nothing."""
    if alert is None:
        return _fired(rule, reading, now) if reading.is_broken else None
    if reading.is_broken is not False:
        return {**alert, "clear_since": None} if alert["clear_since"] else None
    # A projection rises with each call and sinks between them, so it can hover at its limit.
    hovers = rule.projected if isinstance(rule, Budget) else isinstance(rule, Threshold | Jump)
    wait = resolve_after if hovers else timedelta()
    if now - (from_iso(alert["clear_since"]) if alert["clear_since"] else now) >= wait:
        return resolved(alert, reading.message, now)
    return None if alert["clear_since"] else {**alert, "clear_since": to_iso(now)}


def resolved(alert: Alert, resolution: str, now: datetime) -> Alert:
    delivery: Delivery = {
        **alert["delivery"],
        "waiting": [*alert["delivery"]["waiting"], "resolved"],
    }
    return {**alert, "resolved_at": to_iso(now), "resolution": resolution, "delivery": delivery}


def _fired(rule: Rule, reading: Reading, now: datetime) -> Alert:
    return Alert(
        alert_id=uuid.uuid4().hex,
        rule=rule.name,
        kind=rule.kind,
        fired_at=to_iso(now),
        message=reading.message,
        value=reading.value,
        cause=reading.cause,
        search=reading.search,
        clear_since=None,
        resolved_at=None,
        resolution=None,
        delivery=Delivery(waiting=["firing"], attempts=0, next_attempt_at=None, error=None),
    )
