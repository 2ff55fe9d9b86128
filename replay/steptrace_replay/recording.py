"""A task's steps as answers: which call gets which, and why one gets none."""

import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from steptrace import notes
from steptrace.event import Step
from steptrace.hashing import args_hash
from steptrace_analysis.formats import count
from steptrace_analysis.jsondiff import diff_values
from steptrace_analysis.task import Task
from steptrace_replay.result import MissType, Readiness

CallKey = tuple[str, str, str]
"""The hook, the name and the arguments hash."""

OPEN_OUTCOMES = frozenset({"running", "abandoned"})
"""The recording stops before the task does."""


@dataclass(frozen=True)
class Miss:
    type: MissType
    reason: str
    """Continues a sentence that names the call."""
    nearest: Step | None


def note(step: Step, name: str) -> Any:
    return step.get("attributes", {}).get(name)


def own_steps(steps: Sequence[Step]) -> list[Step]:
    """The steps that a replay should make again.

    It does not run the body of a decorated function, and where the SDK recorded the calls, the
    host's tool spans only repeat them.
    """
    hooked = any(step.get("hook") == "tool" for step in steps)
    return [
        step
        for step in steps
        if not note(step, notes.INSIDE_CALL) and not (hooked and _is_unhooked_tool(step))
    ]


def _is_unhooked_tool(step: Step) -> bool:
    return "tool_name" in step and "hook" not in step


def call_key(step: Step) -> CallKey | None:
    """A tool call needs only its name and hash, so it matches whoever recorded it."""
    hook = step.get("hook")
    if hook in ("model", "observe"):
        return hook, step.get("name", ""), str(note(step, notes.ARGS_HASH))
    if "tool_name" not in step:
        return None
    digest = step.get("tool_args_hash") or args_hash(step.get("tool_args", {}))
    return "tool", step["tool_name"], digest


def arguments_of(step: Step) -> Any:
    return step.get("tool_args" if "tool_name" in step else "input", {})


def result_of(step: Step) -> Any:
    return step.get("tool_result" if "tool_name" in step else "output")


def entries(steps: Sequence[Step]) -> list[Step]:
    """One for each time that the task was opened: a resumed task has several."""
    tasks = [step for step in steps if step.get("kind") == "task"]
    # The root span of the host's trace is a task step too, by inference.
    declared = [step for step in tasks if {"kind", "terminal"}.isdisjoint(step.get("derived", ()))]
    return declared or tasks[:1]


def why_unanswerable(step: Step) -> str | None:
    field = "tool_result" if "tool_name" in step else "output"
    cut = {field, "error_message", "attributes"} & step.get("truncated", {}).keys()
    if cut:
        size = max(step["truncated"][name] for name in cut)
        return f"its recorded answer was cut short (it had {size:,} bytes)"
    if field not in step and "error_type" not in step:
        return "the recording holds no result for it"
    if [[], "opaque"] in (note(step, notes.RESULT_TYPES) or ()):
        return f"it returned {result_of(step)}, which cannot be recorded; return plain data"
    return None


class Recording:
    """Each answer is given once, in order among equal calls. Safe across threads."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._calls = [(key, step) for step in own_steps(steps) if (key := call_key(step))]
        self._waiting: dict[CallKey, deque[Step]] = defaultdict(deque)
        for key, step in self._calls:
            self._waiting[key].append(step)
        self._used: set[str] = set()
        self._lock = threading.Lock()

    def take(self, key: CallKey, arguments: Any) -> Step | Miss:
        with self._lock:
            if self._waiting.get(key):
                step = self._waiting[key].popleft()
                self._used.add(step["step_id"])
                reason = why_unanswerable(step)
                return Miss("no_answer", f"but {reason}", step) if reason else step
            equal = [step for recorded, step in self._calls if recorded == key]
            if equal:
                reason = f"once more than recorded: {count(len(equal), 'answer')} used up"
                return Miss("used_up", reason, equal[-1])
            return self._nearest(key, arguments)

    def _nearest(self, key: CallKey, arguments: Any) -> Miss:
        namesakes = [step for recorded, step in self._calls if recorded[:2] == key[:2]]
        if not namesakes:
            return Miss("unrecorded_call", "which the original never called", None)
        nearest = min(
            namesakes,
            key=lambda step: (
                step["step_id"] in self._used,
                len(diff_values(arguments_of(step), arguments)),
            ),
        )
        return Miss("unrecorded_call", "with arguments that were never recorded", nearest)


def check_replayable(task: Task) -> Readiness:
    """Say whether a task, with its whole steps, can be replayed, and what it lacks."""
    steps = own_steps(task["steps"])
    fatal: list[str] = []
    lacks: list[str] = []
    opened = entries(steps)
    if task["input"] is None and not any("input" in step for step in opened):
        fatal.append("The task has no input. Record it with steptrace.task(input=…).")
    if any("input" in step.get("truncated", {}) for step in opened):
        fatal.append("The task's input was too large to store whole.")
    unhooked = sum(step.get("kind") == "model" and "hook" not in step for step in steps)
    if unhooked and not any(step.get("hook") == "model" for step in steps):
        fatal.append(
            f"{count(unhooked, 'model call')} of this task did not go through @steptrace.model, "
            "so a replay would call the real model. Put it on the function that calls the model."
        )
    marked = {step.get("tool_name") for step in task["steps"] if "hook" in step}
    for step in task["steps"]:
        if _is_unhooked_tool(step) and step["tool_name"] not in marked:
            (fatal if step.get("side_effect") else lacks).append(
                f"{step['tool_name']} did not go through @steptrace.tool, so a replay could run "
                "it for real. Decorate it, and record the task again."
            )
    for step in steps:
        if (key := call_key(step)) and (reason := why_unanswerable(step)):
            lacks.append(f"A replay stops at {key[1]}: {reason}.")
    if task["outcome"] in OPEN_OUTCOMES:
        lacks.append(f"The task is {task['outcome']}, so the recording stops before its end.")
    return Readiness(replayable=not fatal, lacks=list(dict.fromkeys(fatal + lacks)))
