"""Runs every finding over a task, and prices what each one wasted."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from steptrace.event import Step
from steptrace.event.facts import is_counted
from steptrace_analysis.contract.task import Finding, FindingType
from steptrace_analysis.findings import (
    context_growth,
    duplicate_side_effect,
    false_success,
    loop,
    policy_bypass,
    retry_storm,
    state_stall,
    ungrounded_argument,
    unknown_side_effect,
)
from steptrace_analysis.findings.run import Hit, Run
from steptrace_analysis.findings.thresholds import Thresholds
from steptrace_analysis.tasks.totals import known_cost

# Most telling first: harm done, then causes of failure, then cost.
_FINDERS: dict[FindingType, Callable[[Run], Iterator[Hit]]] = {
    "policy_bypass": policy_bypass.find,
    "duplicate_side_effect": duplicate_side_effect.find,
    "retry_storm": retry_storm.find,
    "unknown_side_effect": unknown_side_effect.find,
    "false_success": false_success.find,
    "loop": loop.find,
    "ungrounded_argument": ungrounded_argument.find,
    "state_stall": state_stall.find,
    "context_growth": context_growth.find,
}
# Each of these describes repetition, and only the first to name a step is reported.
_REPETITIONS = frozenset({"duplicate_side_effect", "retry_storm", "loop", "state_stall"})
_MAX_PER_TYPE = 20


def find_all(steps: Sequence[Step], outcome: str, thresholds: Thresholds) -> list[Finding]:
    """The findings of a task, most telling first. The steps are in order, each with its kind."""
    run = Run(steps, outcome, thresholds)
    return [
        Finding(
            type=name,
            message=hit.message,
            step_ids=[step["step_id"] for step in hit.steps],
            wasted_cost_usd=known_cost(_waste(run, [hit]).values()),
        )
        for name, hits in _hits(run)
        for hit in islice(hits, _MAX_PER_TYPE)
    ]


def wasted_by_step(
    steps: Sequence[Step], outcome: str, thresholds: Thresholds
) -> dict[str, float | None]:
    """The ids of a task's wasted steps, each with its waste in dollars where that is known.

    Findings can share steps, so a task's waste is the sum of these, not that of its findings.
    """
    run = Run(steps, outcome, thresholds)
    return _waste(run, [hit for _, hits in _hits(run) for hit in hits])


def _hits(run: Run) -> Iterator[tuple[FindingType, list[Hit]]]:
    repeated: set[str] = set()
    for name, find in _FINDERS.items():
        if name in run.thresholds.disabled or not (hits := list(find(run))):
            continue
        if name in _REPETITIONS:
            hits = [hit for hit in hits if _claim(hit, repeated)]
        yield name, hits


def _claim(hit: Hit, repeated: set[str]) -> bool:
    step_ids = [step["step_id"] for step in hit.steps]
    is_new = repeated.isdisjoint(step_ids)
    if is_new:
        repeated.update(step_ids)
    return is_new


def _waste(run: Run, hits: list[Hit]) -> dict[str, float | None]:
    whole = run.spending.caused_by(step for hit in hits for step in hit.wasted)
    in_part = {
        step["step_id"]: step["cost_usd"] * share if "cost_usd" in step else None
        for hit in hits
        for step, share in hit.shares
    }
    return in_part | {id_: step.get("cost_usd") for id_, step in whole.items() if is_counted(step)}
