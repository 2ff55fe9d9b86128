"""Whether a task can be replayed under a plan, known before anything runs."""

from collections.abc import Iterator, Sequence, Set
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import by_decorator, has_answer, hook_of, is_pause, resume_in
from steptrace.redaction.markers import holds_marker, is_withheld
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.task import Task
from steptrace_analysis.wording.formats import count
from steptrace_replay.contract import advice
from steptrace_replay.contract.plan import Plan, StepRef, is_live
from steptrace_replay.contract.result import Readiness
from steptrace_replay.recorded.fidelity import unservable
from steptrace_replay.recorded.steps import (
    OPEN_OUTCOMES,
    entries,
    find_step,
    name_of,
    own_steps,
    result_of,
    why_unanswerable,
)
from steptrace_replay.recorded.tool_requests import fates
from steptrace_replay.worker.playback import recorded_turns


def check_replayable(task: Task, plan: Plan | None = None) -> Readiness:
    """Say whether a task, with its whole steps, can be replayed, and what it lacks."""
    plan = plan or {}
    steps = own_steps(task["steps"])
    turns = recorded_turns(task["steps"], plan)
    fatal = [*_lacks_input(task, steps), *_unfit_plan(task["steps"], plan)]
    stops = list(unservable(task["steps"], plan))
    lacks: list[str] = []
    if turns and not any(by_decorator(turn) or not why_unanswerable(turn) for turn in turns):
        fatal.append(
            f"{count(len(turns), 'model call')} of this task recorded no answer. Turn content "
            "capture on, put @steptrace.model on the function that calls the model, or "
            f"{advice.LIVE_MODEL}."
        )
    marked = {step.get("tool_name") for step in task["steps"] if by_decorator(step)}
    unmarked = [step for step in steps if hook_of(step) == "tool" and name_of(step) not in marked]
    conversed = any(step.get("kind") == "model" and "output" in step for step in steps)
    for step in unmarked:
        # A span may well be a framework's. A step written by hand tells of code that nothing hooks.
        if "name" not in step and not conversed:
            (fatal if step.get("side_effect") else lacks).append(
                f"{step['tool_name']} did not go through @steptrace.tool, so a replay could run "
                "it for real. Decorate it, and record the task again."
            )
    for step in [*turns, *(step for step in steps if hook_of(step) not in (None, "model"))]:
        is_output = (
            "kind" in step.get("derived", ()) and "tool_name" in step and not has_answer(step)
        )
        if not is_output and (reason := why_unanswerable(step)):
            stops.append(f"A replay stops at {name_of(step)}: {reason}.")
    redacted = [name_of(step) for step in steps if hook_of(step) and holds_marker(result_of(step))]
    if redacted := ["the task's input"] * holds_marker(task["input"]) + redacted:
        lacks.append(
            "The agent gets markers where the original saw values that were redacted: in "
            f"{', '.join(dict.fromkeys(redacted))}."
        )
    if task["outcome"] in OPEN_OUTCOMES:
        stops.append(f"The task is {task['outcome']}, so the recording stops before its end.")
    return Readiness(
        replayable=not fatal,
        lacks=list(dict.fromkeys(fatal + stops + lacks)),
        whole=not (fatal or stops),
        unknown=[] if fatal else list(_unknown_tools(task["steps"], steps, marked)),
    )


def _unknown_tools(steps: Sequence[Step], own: Sequence[Step], marked: Set[Any]) -> Iterator[str]:
    """A decorator shows in the recording. A framework's hook shows only in the agent."""
    asked = {name: fate.answered_by for name, fate in fates(steps).items()}
    called = [name_of(step) for step in own if hook_of(step) == "tool"]
    names = [name for name in {**asked, **dict.fromkeys(called)} if name not in marked]
    if names := [name for name in names if not asked.get(name)]:
        listed = ", ".join(names)
        yield f"The recording does not show whether a mock covers {listed}. {advice.CHECK_AGENT}."


def _lacks_input(task: Task, steps: Sequence[Step]) -> Iterator[str]:
    opened = entries(steps)
    if task["input"] is None and not any("input" in step for step in opened):
        yield "The task has no input. Record it with steptrace.task(input=…)."
    first = next((s for s in steps if hook_of(s) or is_pause(s) or resume_in(s) is not None), None)
    if first and resume_in(first) is not None:
        yield (
            "The task resumes a run that paused in another task. Record the pause and the resume "
            "under one task id."
        )
    if is_withheld(task["input"]):
        yield "The task was recorded without content, so it has no input."
    if any("input" in step.get("truncated", {}) for step in opened):
        yield "The task's input was too large to store whole."


def _unfit_plan(steps: Sequence[Step], plan: Plan) -> Iterator[str]:
    """A what-if that can hit nothing would pass for one that the agent survived."""
    faults = plan.get("faults", [])
    wanted: list[StepRef] = [result["step"] for result in plan.get("results", ())]
    wanted += [fault["step"] for fault in faults if "step" in fault]
    answered = {step["step_id"] for step in own_steps(steps) if hook_of(step) != "model"}
    answered |= {step["step_id"] for step in recorded_turns(steps, plan)}
    for reference in wanted:
        try:
            step = find_step(steps, reference)
        except BadInputError as error:
            yield str(error)
            continue
        if is_pause(step) and all(fault.get("step") != reference for fault in faults):
            continue
        if step["step_id"] not in answered or not (hook_of(step) or step["kind"] == "message"):
            yield f"Step {reference} is no call that this replay answers, so it cannot be changed."
    called = sorted({step["tool_name"] for step in steps if "tool_name" in step})
    for fault in faults:
        if "tool" in fault and fault["tool"] not in called and not is_live(plan):
            known = ", ".join(called) or "no tool"
            yield f"The task never called {fault['tool']!r}, so it cannot fail. It called {known}."
