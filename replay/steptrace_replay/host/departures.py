"""How a plan departs from the recording, in words that are stored with the replayed run."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from steptrace import options
from steptrace.event import Step
from steptrace.event.facts import step_numbers
from steptrace_analysis.jsontext import dumps
from steptrace_analysis.wording.formats import count, one_line
from steptrace_analysis.wording.labels import step_label
from steptrace_replay.contract.plan import Fault, Plan, StepRef
from steptrace_replay.recorded.faults import fault_label
from steptrace_replay.recorded.steps import find_step

_VALUE_CHARS = 120
_MISSES = {"error": "an error result", "stub": "null"}


def departures(steps: Sequence[Step], plan: Plan) -> list[str]:
    """A sentence for each what-if. ``steps`` are the original's.

    The sentences say what was set up, which holds even if the run never reached the call.
    """
    redact = options.current().privacy.redactor.text
    return [redact(sentence) for sentence in _sentences(steps, plan)]


def _sentences(steps: Sequence[Step], plan: Plan) -> Iterator[str]:
    for fault in plan.get("faults", ()):
        target = _step(steps, fault["step"]) if "step" in fault else fault.get("tool")
        yield f"{target} gets the fault {_fault(fault)}."
    for result in plan.get("results", ()):
        yield f"{_step(steps, result['step'])} returns {_value(result['value'])}."
    for tool, value in plan.get("stubs", {}).items():
        yield f"An unrecorded call of {tool} gets the stub {_value(value)}."
    for tool in plan.get("real_tools", ()):
        yield f"An unrecorded call of {tool} runs for real."
    if answer := _MISSES.get(plan.get("on_miss", "stop")):
        yield f"A call that was never recorded gets {answer}."
    if "from_step" in plan:
        yield f"The model is live after step {plan['from_step']}."
    elif plan.get("model") == "live":
        yield "The model is live."
    if plan.get("on_prompt_change") == "continue":
        yield "A changed prompt gets the recorded answer."
    if volatile := plan.get("volatile"):
        yield f"Calls are matched without regard to {', '.join(volatile)}."
    if policy := plan.get("policy"):
        yield f"The policy {Path(policy).name} is enforced."


def _step(steps: Sequence[Step], reference: StepRef) -> str:
    step = find_step(steps, reference)
    return f"Step {step_numbers(steps).get(step['step_id'], reference)} ({step_label(step)})"


def _fault(fault: Fault) -> str:
    text = fault_label(fault)
    if "error_type" in fault:
        text += f" as {fault['error_type']}"
    if "message" in fault:
        text += f", saying {_value(fault['message'])}"
    return f"{text}, {count(fault['times'], 'time')}" if "times" in fault else text


def _value(value: Any) -> str:
    """Redacted before it is cut, since half a secret is no longer recognised."""
    return one_line(dumps(options.current().privacy.redactor.value(value)).decode(), _VALUE_CHARS)
