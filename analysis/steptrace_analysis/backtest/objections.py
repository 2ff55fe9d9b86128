"""A recorded task as the gate would have met it: call by call, knowing only what had happened."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from steptrace.event import Step, notes
from steptrace.event.facts import is_counted, is_model_call, is_tool_call, was_held
from steptrace.event.notes import CALL_OFFSET_MS
from steptrace.policy.evaluator import Objection, evaluate
from steptrace.policy.history import History, costs_money
from steptrace.policy.rules import Policy
from steptrace.times import from_iso, to_iso
from steptrace_analysis.tasks.merge import is_timed


class Verdict(NamedTuple):
    call: Step
    objections: list[Objection]
    """The gravest first; none if the call is allowed."""
    steps_so_far: int
    """How many of the task's counted steps had begun, the call's own included."""


def verdicts(policy: Policy, steps: Sequence[Step]) -> Iterator[Verdict]:
    """One for each tool call. Each is judged against what really happened before it."""
    history = History()
    counted = [step for step in steps if is_counted(step)]
    # Only a tracer's clock is fine enough to show that two calls overlapped.
    clocked = all("trace_id" in step and is_timed(step) for step in counted)
    moments: list[tuple[str, int, int]] = []
    for index, step in enumerate(counted):
        times = _times(step) if clocked else ("", "", "")
        moments += [(time, index, phase) for phase, time in enumerate(times)]
    for _, index, phase in sorted(moments):
        step = counted[index]
        if phase == 0:
            history.steps.add(step["step_id"])
        elif phase == 1 and is_tool_call(step):
            if is_model_call(step) and costs_money(step):  # Its tokens went into choosing the call.
                history.spend(step["step_id"], step.get("cost_usd"))
            yield Verdict(step, evaluate(policy, history, step), len(history.steps))
            history.calls[step.get("tool_name", "")] += not was_held(step)
        elif phase == 2:
            if costs_money(step):
                history.spend(step["step_id"], step.get("cost_usd"))
            if is_tool_call(step) and not was_held(step):
                history.finish(step, policy.non_retryable)


def _times(step: Step) -> tuple[str, str, str]:
    """When the step began, when its call began, and when that ended."""
    noted = step.get("attributes", {})
    try:
        offset_ms = max(float(noted.get(CALL_OFFSET_MS, 0)), 0)
        took_ms = max(float(noted.get(notes.CALL_LATENCY_MS, step.get("latency_ms", 0))), 0)
        called = from_iso(step["started_at"]) + timedelta(milliseconds=offset_ms)
        return step["started_at"], to_iso(called), to_iso(called + timedelta(milliseconds=took_ms))
    except (OverflowError, TypeError, ValueError):  # Anyone can send such attributes.
        return (step["started_at"],) * 3
