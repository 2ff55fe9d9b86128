"""Successful steps that leave the state unchanged."""

from collections.abc import Iterator
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import has_failed, is_counted, was_held
from steptrace_analysis.findings.run import Hit, Run
from steptrace_analysis.wording.labels import state_text, without_budget

_UNKNOWN: Any = object()


def find(run: Run) -> Iterator[Hit]:
    stateful = [s for s in run.steps if "state_after" in s and is_counted(s)]
    streak: list[Step] = []
    state = _UNKNOWN
    for step in stateful:
        before = without_budget(step.get("state_before", state))
        after = without_budget(step["state_after"])
        if before != after or after != state or "state_after" in step.get("truncated", ()):
            yield from _hit(run, streak)
            streak = []
        if before == after and _should_advance(run, step):
            streak.append(step)
        state = after
    yield from _hit(run, streak)


def _should_advance(run: Run, step: Step) -> bool:
    return not (
        has_failed(step)
        or was_held(step)
        or "truncated" in step
        or step.get("tool_name") in run.thresholds.ignore_tools
    )


def _hit(run: Run, streak: list[Step]) -> Iterator[Hit]:
    if len(streak) >= run.thresholds.state_stall_steps:
        steps = "A successful step" if len(streak) == 1 else f"{len(streak):,} successful steps"
        state = state_text(streak[0]["state_after"])
        yield Hit(f"{steps} left the state unchanged at “{state}”.", streak, wasted=streak[1:])
