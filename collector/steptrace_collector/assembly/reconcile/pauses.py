"""Finds where a run waited for a person, and what the person answered.

Frameworks pause and hand over by raising, or trace a call that has not run. Each pause becomes
one ``approval`` step, whose ``output`` is the answer.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, cast

from steptrace.event import Step, notes
from steptrace.event.facts import (
    approval_result_of,
    has_failed,
    is_pause,
    is_tool_call,
    note,
    resume_in,
)
from steptrace.event.fields import ERROR_FIELDS, in_group
from steptrace.hashing import canonical_json
from steptrace.times import to_iso
from steptrace_analysis.jsontext import parse_if_json
from steptrace_collector.assembly.reconcile.requests import Request, messages_of, pair_requests
from steptrace_collector.assembly.reconcile.tree import (
    Tree,
    add_sources,
    derive,
    has_mark,
    interval,
    set_aside,
)
from steptrace_collector.conventions import marks

_INTERRUPTS = ("GraphInterrupt", "NodeInterrupt")
_INTERRUPT = re.compile(r"Interrupt\(value=(.*?)(?:, id='(\w+)'[^']*.*)?\),?[)\]]$", re.S)
_GOTO = re.compile(r"goto=\[?'([^']+)'")
_AGENTS_SDK = "openinference.instrumentation.openai_agents"
_REJECTED = "was manually rejected by user"
_INHERITED = ("task_id", "trace_id", *in_group("context"))


def settle_pauses(tree: Tree) -> list[Step]:
    """Returns the new steps."""
    raised = {s["step_id"]: found for s in tree.steps if (found := _control_flow(s))}
    passed_on = {tree.by_id[step_id].get("parent_id") for step_id in raised}
    tool_around: dict[str | None, Step] = {}
    interrupts: dict[str, Step] = {}
    for step in tree.top_down if raised else ():
        if (step_id := step["step_id"]) not in raised:
            continue
        set_aside(step, *ERROR_FIELDS)
        if tool := tool_around.get(step.get("parent_id"), step if is_tool_call(step) else None):
            tool_around[step_id] = tool
        if step_id in passed_on:
            continue
        if raised[step_id][0] in _INTERRUPTS:
            interrupts[(tool or step)["step_id"]] = tool or step
        else:
            derive(step, "kind", "handoff")
            for target in _GOTO.findall(raised[step_id][1])[-1:]:
                derive(step, "selected", target)
    calls = list(_waiting_calls(tree.steps))
    if calls or interrupts:
        _pause([*interrupts.values(), *calls], tree.steps)
        _answer_interrupts(tree.steps, {key: raised[key][1] for key in interrupts})
    known = {call.get("tool_call_id") for call in calls}
    added = [s for run in tree.steps for s in _deferred(run) if s["tool_call_id"] not in known]
    if calls or added:
        in_order = sorted(tree.steps + added, key=lambda step: step.get("started_at", ""))
        _answer_calls(in_order, {step["step_id"] for step in calls + added})
    return added


def is_left_waiting(trace: list[Step]) -> bool:
    """Whether the trace ends before its last pause is answered."""
    last = next(filter(is_pause, reversed(trace)), None)
    return last is not None and all(s["step_id"] != note(last, notes.RESUMED_BY) for s in trace)


def _control_flow(step: Step) -> tuple[str, str] | None:
    """The class and text of an exception by which LangGraph pauses or hands over."""
    kind, message = step.get("error_type"), step.get("error_message")
    for event in () if kind else note(step, marks.EVENTS) or ():
        facts = event.get("attributes", {}) if isinstance(event, dict) else {}
        kind = facts.get("exception.type", kind)
        message = facts.get("exception.message", message)
    name = str(kind).rpartition(".")[2] if kind else ""
    return (name, str(message or "")) if name in (*_INTERRUPTS, "ParentCommand") else None


def _waiting_calls(steps: list[Step]) -> Iterator[Step]:
    """The Agents SDK ends a waiting call's span with no result, and then asks no model."""
    following: dict[str | None, set[str]] = {}
    """By trace, the calls between here and its next model call, if it has one."""
    for step in reversed(steps):
        if step["kind"] == "model":
            following[step.get("trace_id")] = set()
        elif step["kind"] != "tool":
            continue
        elif note(step, "pydantic_ai.tool.deferral.name") == "ApprovalRequired":
            yield step
        elif note(step, marks.SCOPE) == _AGENTS_SDK and "tool_args" in step:
            later = following.get(step.get("trace_id"))
            ended = "tool_result" in step or has_failed(step) or has_mark(step, marks.HIDDEN)
            if not ended and (later is None or _call_key(step) in later):
                yield step
            elif ended and later is not None:
                later.add(_call_key(step))


def _call_key(step: Step) -> str:
    return canonical_json([step.get("tool_name"), step.get("tool_args")])


def _pause(waiting: list[Step], steps: list[Step]) -> None:
    requests: dict[int, Request] = {id(one.ran_in): one for one in pair_requests(steps)}
    for step in waiting:
        if (request := requests.get(id(step))) and request.asked_in:
            if "id" in request.call and "tool_call_id" not in step:
                derive(step, "tool_call_id", request.call["id"])
            if not isinstance(step.get("tool_args"), dict) and "arguments" in request.call:
                derive(step, "tool_args", request.call["arguments"])
            add_sources(step, request.asked_in)
        set_aside(step, "hook", "side_effect", "output", *ERROR_FIELDS)
        derive(step, "kind", "approval")
        derive(step, "approval_result", "pending")


def _deferred(run: Step) -> Iterator[Step]:
    """pydantic-ai returns the calls that wait, and gives them no span."""
    output = run.get("output") if has_mark(run, marks.AGENT) else None
    asked = output.get("approvals") if isinstance(output, dict) and "calls" in output else None
    for number, call in enumerate(asked if isinstance(asked, list) else (), 1):
        match call:
            case {"tool_name": str(name), "tool_call_id": str(call_id)}:
                step = cast(Step, {k: v for k, v in run.items() if k in _INHERITED})
                step["step_id"] = f"{run['step_id']}.approval{number:02}"
                step["parent_id"], step["name"], step["seq"] = run["step_id"], name, number
                step["started_at"] = to_iso(datetime.fromtimestamp(interval(run)[1], UTC))
                derive(step, "kind", "approval")
                derive(step, "approval_result", "pending")
                derive(step, "tool_name", name)
                derive(step, "tool_call_id", call_id)
                derive(step, "tool_args", parse_if_json(call.get("args")) or {})
                add_sources(step, run)
                yield step


def _answer_interrupts(steps: list[Step], messages: dict[str, str]) -> None:
    """A graph is resumed with ``Command(resume=…)``: one answer, or one for each interrupt's id."""
    waiting: dict[str, Step] = {}
    for step in steps if messages else ():
        if step["step_id"] in messages:
            found = _INTERRUPT.search(messages[step["step_id"]][:100_000])
            _note(step, notes.QUESTION, found[1] if found else "")
            waiting[(found and found[2]) or step["step_id"]] = step
        elif waiting and (answer := resume_in(step)) is not None:
            by_id = isinstance(answer, dict) and not waiting.keys().isdisjoint(answer)
            for key, value in (answer if by_id else {next(iter(waiting)): answer}).items():
                if key in waiting:
                    _answer(waiting[key], value, approval_result_of(value), step)
            waiting.clear()


def _answer_calls(steps: list[Step], pauses: set[str]) -> None:
    """A call that runs later was approved. One that only gets a result was refused with it."""
    waiting: dict[str, Step] = {}
    for step in steps:
        if step["step_id"] in pauses:
            waiting[step.get("tool_call_id", step["step_id"])] = step
        elif waiting and is_tool_call(step):
            key = step.get("tool_call_id") or next(
                (key for key, pause in waiting.items() if _call_key(pause) == _call_key(step)), ""
            )
            if key in waiting and _REJECTED in step.get("error_message", ""):
                set_aside(step, "tool_name", *ERROR_FIELDS)
                derive(step, "kind", "span")
            elif key in waiting:
                _answer(waiting.pop(key), True, "approved", step)
        elif waiting and step["kind"] == "model":
            for message in messages_of(step, "input"):
                if pause := waiting.pop(message.get("tool_call_id", ""), None):
                    _answer(pause, message.get("content", False), "rejected", step)


def _answer(pause: Step, answer: Any, result: str, by: Step) -> None:
    derive(pause, "output", answer)
    derive(pause, "approval_result", result)
    _note(pause, notes.RESUMED_BY, by["step_id"])
    add_sources(pause, by)


def _note(step: Step, name: str, value: str) -> None:
    step["attributes"] = step.get("attributes", {}) | {name: value}
