"""Reading a recorded step as a call."""

from collections.abc import Sequence
from typing import Any

from steptrace import notes
from steptrace.event import COUNTED_KINDS, Step, has_failed
from steptrace.redaction.markers import is_withheld
from steptrace.targets import Hook
from steptrace_analysis.errors import BadInputError
from steptrace_replay import advice
from steptrace_replay.plan import StepRef

OPEN_OUTCOMES = frozenset({"running", "abandoned"})
"""The recording stops before the task does."""

SIDE_CALL = "steptrace.side_call"
"""On the step of a request that is no turn: what ``side_call_of`` gives."""


def note(step: Step, name: str) -> Any:
    return step.get("attributes", {}).get(name)


def own_steps(steps: Sequence[Step]) -> list[Step]:
    """The steps that a replay should make again: none from the body of a call that it answers."""
    by_id = {step["step_id"]: step for step in steps}
    inside: dict[str | None, bool] = {}

    def is_inside(step: Step) -> bool:
        trail = []
        parent = by_id.get(step.get("parent_id", ""))
        while parent is not None and parent["step_id"] not in inside:
            trail.append(parent["step_id"])
            inside[trail[-1]] = _is_tool_span(parent)
            parent = None if inside[trail[-1]] else by_id.get(parent.get("parent_id", ""))
        found = inside.get(parent["step_id"] if parent else trail[-1] if trail else None, False)
        inside.update(dict.fromkeys(trail, found))
        return found

    return [
        step
        for step in steps
        if not note(step, notes.INSIDE_CALL) and ("hook" in step or not is_inside(step))
    ]


def _is_tool_span(step: Step) -> bool:
    return step.get("kind") == "tool" and "name" in step and "hook" not in step


def hook_of(step: Step) -> Hook | None:
    """What kind of call the step is, whoever recorded it."""
    if "hook" in step:
        return step["hook"]
    if "tool_name" in step and step.get("kind") not in ("approval", "handoff"):
        return "tool"
    return "model" if step.get("kind") == "model" and not side_call_of(step) else None


def side_call_of(step: Step) -> str | None:
    """What a request to a model's provider asked for, if that was no turn of the conversation."""
    if "hook" in step:
        return None
    if step.get("kind") == "model" and note(step, "otel.embedding"):
        return "embeddings"
    if step.get("kind") == "model" and step.get("name", "").endswith(".count_tokens"):
        return "count_tokens"
    return note(step, SIDE_CALL) or None


def name_of(step: Step) -> str:
    if hook_of(step) == "model" and "hook" not in step:
        return "the model"
    return step.get("tool_name", step.get("name", ""))


def arguments_of(step: Step) -> Any:
    return step.get("tool_args" if "tool_name" in step else "input", {})


def result_of(step: Step) -> Any:
    return step["tool_result"] if "tool_result" in step else step.get("output")


def was_gated(step: Step) -> bool:
    """Whether the SDK's policy gate kept the call from running."""
    return step.get("error_type") in ("PolicyDenied", "ApprovalRequired")


def is_inferred(step: Step) -> bool:
    """Whether a task step is the root span of a trace, or stands for a transcript."""
    return not {"kind", "terminal"}.isdisjoint(step.get("derived", ()))


def entries(steps: Sequence[Step]) -> list[Step]:
    """One for each time that the task was opened: a resumed task has several."""
    tasks = [step for step in steps if step.get("kind") == "task"]
    return [step for step in tasks if not is_inferred(step)] or tasks[:1]


def step_numbers(steps: Sequence[Step]) -> dict[str, int]:
    counted = (step for step in steps if step.get("kind") in COUNTED_KINDS)
    return {step["step_id"]: number for number, step in enumerate(counted, 1)}


def find_step(steps: Sequence[Step], wanted: StepRef) -> Step:
    numbers = step_numbers(steps)
    for step in steps:
        if wanted in (step["step_id"], numbers.get(step["step_id"])):
            return step
    raise BadInputError(
        f"The task has no step {wanted!r}. Its steps are 1 to {len(numbers)}, "
        f"{advice.STEP_NUMBERS}."
    )


def why_unanswerable(step: Step) -> str | None:
    field = "tool_result" if "tool_name" in step else "output"
    cut = {field, "error_message", "attributes"} & step.get("truncated", {}).keys()
    if cut:
        size = max(step["truncated"][name] for name in cut)
        return f"its recorded answer was cut short (it had {size:,} bytes)"
    if field not in step and not has_failed(step):
        return "the recording holds no result for it"
    if is_withheld(result_of(step)):
        return "it was recorded without content"
    if [[], "opaque"] in (note(step, notes.RESULT_TYPES) or ()):
        return f"it returned {result_of(step)}, which cannot be recorded; return plain data"
    return None
