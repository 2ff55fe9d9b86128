"""Completes tool steps from the models' messages, and makes those that no span recorded."""

from datetime import timedelta
from typing import Any, cast

from steptrace.event import Step
from steptrace.event.facts import is_pause, is_span, is_tool_call
from steptrace.event.fields import in_group
from steptrace.times import from_iso, to_iso
from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_collector.assembly.reconcile.requests import Request, pair_requests
from steptrace_collector.assembly.reconcile.tree import add_sources, derive
from steptrace_collector.conventions.failure import error_code_in

_INHERITED = ("task_id", "trace_id", "parent_id", *in_group("context"))
_FROM_THE_CALL = {"tool_call_id": "id", "tool_args": "arguments", "tool_args_hash": "args_hash"}
_TICK = timedelta(microseconds=1)
_MAX_RIVALS = 64


def complete_tools(steps: list[Step]) -> list[Step]:
    """Returns the new steps."""
    requests = pair_requests(steps)
    if not requests:
        return []
    recorded = any(is_tool_call(step) for step in steps)
    handoffs = any(step["kind"] == "handoff" for step in steps)
    held = _held(steps)
    derived = []
    rivals: dict[tuple[int, str], list[Step]] = {}
    for request in requests:
        if request.ran_in is not None:
            same_turn = rivals.setdefault((id(request.asked_in), request.call["name"]), [])
            _fill(request.ran_in, request, same_turn[-_MAX_RIVALS:])
            same_turn.append(request.ran_in)
        elif not held.isdisjoint((id(request.asked_in), request.call.get("id", ""))):
            continue
        elif _ran(request, recorded) and not (handoffs and _is_handoff(request)):
            derived.append(_tool_step(request))
    return derived


def _held(steps: list[Step]) -> set[int | str]:
    """What a person has not approved: a call by its id, or all those of a model's turn."""
    held: set[int | str] = set()
    turn = 0
    for step in steps:
        if step["kind"] == "model":
            turn = id(step)
        elif is_pause(step) and step["approval_result"] != "approved":
            held.add(step.get("tool_call_id", turn))
    return held


def _ran(request: Request, tools_are_recorded: bool) -> bool:
    """Whether the messages are evidence enough of a call that no step records."""
    model = request.asked_in or request.answered_in
    if model is None or not is_span(model) or not request.call["name"]:
        return False
    if request.asked_in is None:
        return not tools_are_recorded
    if request.result is not None:
        return True
    # With no result to show for it: a sender that records its tools did not run this one; a lone
    # model call's result comes in another trace, which counts it; and an answer in the form of a
    # call is not a call.
    return not (
        tools_are_recorded
        or "parent_id" not in model
        or request.call["name"].startswith("final_result")
    )


def _is_handoff(request: Request) -> bool:
    result = parse_if_json(request.result.get("content")) if request.result else None
    return request.call["name"].startswith("transfer_to_") or (
        isinstance(result, dict) and result.keys() == {"assistant"}
    )


def _fill(step: Step, request: Request, rivals: list[Step]) -> None:
    """``rivals`` took the turn's earlier calls of this tool, and so decided which one this got."""
    call = request.call
    by_position = "tool_call_id" not in step or "id" not in call
    if "id" in call and "tool_call_id" not in step:
        derive(step, "tool_call_id", call["id"])
    if not is_span(step) or request.asked_in is None:
        return
    used: list[Step] = []
    unnamed = "tool_args_hash" not in step or "tool_args_hash" in step.get("derived", ())
    if "arguments" in call and not _has_named_arguments(step, call["arguments"]):
        unnamed = True
        if "tool_args" in step:
            step["attributes"] = {**step["attributes"], "stated.tool_args": step["tool_args"]}
        derive(step, "tool_args", call["arguments"])
        used = [request.asked_in]
    if "args_hash" in call and unnamed and (used or "tool_args" not in step):
        derive(step, "tool_args_hash", call["args_hash"])
        used = [request.asked_in]
    result = request.result
    if "tool_result" not in step and result and "content" in result and request.answered_in:
        derive(step, "tool_result", parse_if_json(result["content"]))
        _inherit_cut(step, request.answered_in)
        used = [request.asked_in, request.answered_in]
    if used:
        add_sources(step, *used)
        add_sources(step, *(rivals if by_position else ()), span_only=True)


def _has_named_arguments(step: Step, requested: Any) -> bool:
    if "tool_args" not in step:
        return False
    stated = step["tool_args"]
    if not isinstance(requested, dict) or "tool_args" in step.get("truncated", ()):
        return True
    return isinstance(stated, dict) and not (
        list(requested.values()) == [stated]
        or (stated.keys() == {"args", "kwargs"} and requested.keys() != stated.keys())
    )


def _tool_step(request: Request) -> Step:
    call, result = request.call, request.result
    model = request.asked_in or request.answered_in
    assert model is not None
    label = "call" if request.asked_in else "result"
    step = cast(Step, {field: value for field, value in model.items() if field in _INHERITED})
    step.setdefault("parent_id", model["step_id"])
    step["step_id"] = f"{model['step_id']}.{label}{request.number + 1:02}"
    step["name"], step["seq"] = call["name"], request.number
    derive(step, "kind", "tool")
    derive(step, "tool_name", call["name"])
    if "started_at" in model:
        step["started_at"] = _start(request, model)
        if "started_at" in model.get("derived", ()):  # The model call has only its time of receipt.
            derive(step, "started_at", step["started_at"])
    for field, key in _FROM_THE_CALL.items():
        if key in call:
            derive(step, field, call.get(key))
    if result and "content" in result:
        derive(step, "tool_result", parse_if_json(result["content"]))
    if result and result.get("is_error"):
        message = as_text(result.get("content") or "The tool reported an error.")
        derive(step, "error_message", message)
        if code := error_code_in(message):
            derive(step, "error_code", code)
    add_sources(step, model, request.answered_in or model)
    if request.answered_in and "tool_result" in step:
        _inherit_cut(step, request.answered_in)
    return step


def _start(request: Request, model: Step) -> str:
    """Between the model call that asked and the one that was told, whatever their clocks say."""
    start = from_iso(model["started_at"])
    if request.asked_in is None:
        return to_iso(start - _TICK)
    moment = start + timedelta(milliseconds=model.get("latency_ms", 0))
    if request.answered_in and "started_at" in request.answered_in:
        moment = min(moment, from_iso(request.answered_in["started_at"]) - _TICK)
    return to_iso(max(moment, start + _TICK))


def _inherit_cut(step: Step, model: Step) -> None:
    """A history that was cut may have been cut inside this result."""
    if size := model.get("truncated", {}).get("input"):
        step["truncated"] = {**step.get("truncated", {}), "tool_result": size}
