"""A recording's answers, written as the mocks of a case."""

from collections.abc import Container, Sequence
from typing import Any

from steptrace.event import Step, notes
from steptrace.event.facts import (
    by_decorator,
    has_failed,
    hook_of,
    idempotency_names,
    note,
)
from steptrace.event.fields import TOKEN_FIELDS
from steptrace.event.usage import read_usage
from steptrace.hashing import canonical_json
from steptrace.redaction.markers import holds_marker
from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_analysis.messages import normalise_messages
from steptrace_analysis.messages.streams import gather, streamed_text
from steptrace_replay.cases.mocks import is_special
from steptrace_replay.recorded.steps import artifact_of, result_of
from steptrace_replay.wire.failures import failure_of, why_incomplete
from steptrace_replay.wire.spelling import form_of
from steptrace_replay.wire.turn import turn_of

_USUAL_ENDINGS = ("stop", "end_turn", "completed", "tool_use", "tool_call", "tool_calls")


def tool_calls(steps: Sequence[Step]) -> list[Step]:
    """Once each, though a call may be recorded by its decorator and by the host's span."""
    calls = [step for step in steps if hook_of(step) == "tool"]
    hooked = {call["tool_name"] for call in calls if by_decorator(call)}
    return [call for call in calls if by_decorator(call) or call["tool_name"] not in hooked]


def has_whole_arguments(call: Step) -> bool:
    """Not so if they were left out, redacted or cut: a new call would not equal them."""
    arguments = call.get("tool_args")
    if not isinstance(arguments, dict) or "tool_args" in call.get("truncated", {}):
        return False
    return not holds_marker(arguments)


def mock_of(calls: Sequence[Step]) -> Any:
    """The plainest mock that gives each of one function's calls the answer that it had."""
    answers = [answer_of(call) for call in calls]
    if len(set(map(canonical_json, answers))) == 1 or not all(map(has_whole_arguments, calls)):
        return _in_turn(answers)
    stable = [
        {k: v for k, v in call["tool_args"].items() if k not in idempotency_names(call)}
        for call in calls
    ]
    telling = {
        name
        for name in set().union(*stable)
        if len({canonical_json([name in args, args.get(name)]) for args in stable}) > 1
    }
    groups: dict[str, tuple[dict[str, Any], list[Any]]] = {}
    for args, answer in zip(stable, answers, strict=True):
        shown = {name: value for name, value in args.items() if name in telling}
        groups.setdefault(canonical_json(shown), (shown, []))[1].append(answer)
    if len(groups) == 1:
        return _in_turn(answers)
    # The first entry that fits is taken, so one that holds another's arguments must precede it.
    fullest_first = sorted(groups.values(), key=lambda group: -_size(group[0]))
    return {"$by_args": [{"args": args, "result": _in_turn(own)} for args, own in fullest_first]}


def _size(value: Any) -> int:
    members = value.values() if isinstance(value, dict) else value if type(value) is list else ()
    return 1 + sum(map(_size, members))


def _in_turn(answers: list[Any]) -> Any:
    while len(answers) > 1 and canonical_json(answers[-1]) == canonical_json(answers[-2]):
        answers.pop()
    return answers[0] if len(answers) == 1 else {"$sequence": answers}


def answer_of(step: Step) -> Any:
    if step.get("kind") == "model" and not by_decorator(step) and has_failed(step):
        return _failed_turn(step)
    if "error_type" in step or step.keys().isdisjoint({"tool_result", "output"}):
        return _raised(step)
    value = result_of(step)
    if step.get("kind") == "model" and not by_decorator(step):
        return {"$reply": _reply(step), **_usage(step, ())}
    if (artifact := artifact_of(step)) is not None:
        return {"$artifact": artifact, "content": value}
    is_stream = str(note(step, notes.SHAPE)).endswith("stream")
    if step.get("hook") == "model" and is_stream and gather(value):
        return _streamed(step)
    if (text := streamed_text(step)) is not None:
        value = [text]
    options: dict[str, Any] = {"types": note(step, notes.RESULT_TYPES)}
    options["shape"] = note(step, notes.SHAPE) if note(step, notes.SHAPE) != "awaitable" else None
    if step.get("hook") == "model":
        options |= _usage(step, read_usage(value))
    for name in ("code", "message"):
        if f"error_{name}" not in step.get("derived", ()):
            options[name] = step.get(f"error_{name}")
    options = {name: option for name, option in options.items() if option not in (None, "", [])}
    return {"$result": value, **options} if options or is_special(value) else value


def _streamed(step: Step) -> dict[str, Any]:
    mock = {"$reply": _reply(step), **_usage(step, ())}
    if form := form_of(step):
        mock["chunks"] = form
        mock |= {"shape": "async_stream"} if note(step, notes.SHAPE) == "async_stream" else {}
    return mock


def _usage(step: Step, evident: Container[str]) -> dict[str, Any]:
    facts = (name for name in ("model", "provider", *TOKEN_FIELDS) if name not in evident)
    return {name: step.get(name) for name in facts if step.get(name) not in (None, "")}


def _reply(step: Step) -> dict[str, Any]:
    turn = turn_of(step, "")
    plain = turn.finish_reason in _USUAL_ENDINGS
    said = [m for m in normalise_messages(step.get("output")) or () if m["role"] == "assistant"]
    only = said[0] if len(said) == 1 else {"content": "".join(turn.texts("text"))}
    reply = {
        "content": only.get("content"),
        "reasoning": turn.reasoning,
        "tool_calls": [
            {"name": call.name, "arguments": parse_if_json(call.arguments), "id": call.id}
            for call in turn.calls
        ],
        "finish_reason": None if plain else turn.finish_reason,
        **{name: only.get(name) for name in ("stop_sequence", "other_parts", "layout")},
    }
    return {name: part for name, part in reply.items() if part}


def _failed_turn(step: Step) -> dict[str, Any]:
    """In a form from which the endpoint makes the same failure again."""
    if reason := why_incomplete(step):
        return {"$reply": {"finish_reason": reason}}
    failure = failure_of(step)
    if failure.transport:
        named = f"API{failure.transport.title()}Error"
        return {"$raise": named, "message": failure.body["error"]["message"]}
    message = f"Error code: {failure.status} - {as_text(failure.body)}"
    return _raised(step) | {"code": str(failure.status), "message": message}


def _raised(step: Step) -> dict[str, Any]:
    saved = note(step, notes.ERROR)
    saved = saved if isinstance(saved, dict) else {}
    message, code = step.get("error_message"), step.get("error_code")
    fields = dict(saved.get("fields") or {})
    if "code" in fields and str(fields["code"]) == code:
        code = fields.pop("code")
    kind = step.get("error_type", "")
    named = _lineage(saved) or (kind if kind.rpartition(".")[2].isidentifier() else "ToolError")
    mock: dict[str, Any] = {"$raise": named, "code": code, "message": message}
    if saved.get("args", [message]) != [message] and saved["args"]:
        mock["args"] = saved["args"]
    mock |= {"fields": fields or None, "types": saved.get("types") or None}
    return {name: value for name, value in mock.items() if value not in (None, "")}


def _lineage(saved: dict[str, Any]) -> str | list[str]:
    """The class and its bases, down to the first built-in one: the agent may catch any of them."""
    names: list[str] = []
    for module, name in saved.get("classes", ()):
        if module == "builtins":
            names += [name] if name != "Exception" or not names else []
            break
        names.append(f"{module}.{name}")
    return names[0] if len(names) == 1 else names
