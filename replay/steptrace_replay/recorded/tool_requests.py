"""The tool calls that a model's answer asks for, and what a recording shows came of them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import by_decorator, has_failed, hook_of, is_span, note
from steptrace.event.returned import failure_in
from steptrace.redaction.markers import holds_marker
from steptrace_analysis.jsontext import as_text, leaves, parse_if_json
from steptrace_analysis.messages import Message, normalise_messages
from steptrace_analysis.messages.parts import first_text
from steptrace_replay.recorded.prompts import describe_tools, value_in
from steptrace_replay.recorded.steps import own_steps
from steptrace_replay.wire.turn import turn_of

_RUN_BY_THE_CLIENT = ("computer_call", "shell_call", "local_shell_call", "apply_patch_call")
"""The items of the Responses API that are no function calls, and that the agent still runs."""
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters", "params", "tool_input")
_HOOKED_SCOPE = re.compile(
    "langchain|pydantic.ai|openai.agents|vertex.agent|strands|agent.framework"
)
_REFUSAL = re.compile(
    r"refus|den(y|ied)|reject|declin|block|forbid|approval|disabled|unknown tool|no such tool"
    r"|not (allowed|permitted|authori[sz]ed|available)|拒绝|不允许|禁止|审批|无权|未知工具",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ToolRequest:
    name: str
    arguments: Any = None
    id: str | None = None


def requests_in(step: Step) -> list[ToolRequest]:
    """From a model step's output, which may be the chunks of a stream."""
    output = step.get("output")
    messages = normalise_messages(output)
    if not messages:
        return list(_records_in(parse_if_json(output))) if by_decorator(step) else []
    calls = turn_of(step, "").calls
    found = [ToolRequest(call.name, parse_if_json(call.arguments), call.id) for call in calls]
    return found + [
        ToolRequest(part["type"].removesuffix("_call"))
        for message in messages
        for part in message.get("other_parts", ())
        if isinstance(part, dict) and part.get("type") in _RUN_BY_THE_CLIENT
    ]


def _records_in(value: Any, depth: int = 4) -> Iterator[ToolRequest]:
    """A ``@model`` function may return its calls in the application's own shape."""
    if isinstance(value, dict):
        name = first_text(value, ("name", "tool", "tool_name", "function"))
        given = [parse_if_json(value[key]) for key in _ARGUMENT_KEYS if key in value]
        if name and " " not in name and given and isinstance(given[0], dict):
            yield ToolRequest(name, given[0], first_text(value, ("id", "call_id")))
            return
    for item in value.values() if isinstance(value, dict) else value if type(value) is list else ():
        yield from _records_in(item, depth - 1) if depth else ()


def offer_in(asked: Any) -> tuple[list[str], bool]:
    """The tools that a model call offers, where known, and whether it forces a certain one."""
    given = asked if isinstance(asked, dict) else {}
    tools, choice = given.get("tools"), given.get("tool_choice")
    forced = isinstance(choice, dict) and not choice.keys().isdisjoint({"name", "function"})
    return list(describe_tools(tools)) if isinstance(tools, list) else [], forced


def holds_values(given: Any, arguments: Any) -> bool:
    """Whether each value in a request's arguments is somewhere in ``given``, under any name."""
    return set(leaves(arguments)) <= set(leaves(given))


@dataclass
class Fate:
    """What came of the recorded requests for one tool."""

    request: ToolRequest
    turn: Step
    """The first request, and the model step that made it."""
    answered_by: set[str] = field(default_factory=set)
    """The ``@steptrace.tool`` functions whose calls were the answers."""
    passed_on: set[str] = field(default_factory=set)
    """Those of them whose result was all that the model was told."""
    has_result: bool = False
    ran: bool = False
    """Whether any request got an answer that does not read as a refusal, or has a span."""
    by_hooked_framework: bool = False
    """Whether a framework that has a hook traced the request."""


def fates(steps: Sequence[Step]) -> dict[str, Fate]:
    """By the name under which the model asked."""
    own = own_steps(steps)
    starts = [index for index, step in enumerate(own) if hook_of(step) == "model"]
    turns = [(index, requests_in(own[index])) for index in starts]
    asked = {request.name for _, requests in turns for request in requests}
    found: dict[str, Fate] = {}
    for (start, requests), end in zip(turns, [*starts[1:], len(own)], strict=False):
        after = own[start + 1 : end]
        results = _results_in(own[end]) if requests and end < len(own) else []
        for number, request in enumerate(requests):
            fate = found.setdefault(request.name, Fate(request, own[start]))
            named = [step for step in after if step.get("tool_name") == request.name]
            result = _result_of(request, number, results, named)
            for step in after:
                is_spare = step.get("hook") == "tool" and step["tool_name"] not in asked
                if (step in named and by_decorator(step)) or (
                    is_spare and _answers(step, request, result)
                ):
                    fate.answered_by.add(step["tool_name"])
                    fate.passed_on |= {step["tool_name"]} if _is_all_of(step, result) else set()
            fate.has_result |= result is not None and _is_for(result, request)
            scopes = (str(note(step, "otel.scope")) for step in (own[start], *named))
            fate.by_hooked_framework |= any(map(_HOOKED_SCOPE.search, scopes))
            held = any(step.get("policy_result") in ("deny", "ask_human") for step in after)
            spanned = any(is_span(step) for step in named)
            is_unanswered = result is None or (result["role"] != "tool" and not _goes_on(own, end))
            fate.ran |= spanned or not (held or is_unanswered or (result and _is_refusal(result)))
    return found


def _goes_on(steps: Sequence[Step], index: int) -> bool:
    """Whether a model call continues a conversation, which may hold a result as a user's words."""
    shown = normalise_messages(steps[index].get("input")) if index < len(steps) else None
    return any(message["role"] == "assistant" for message in shown or ())


def _results_in(turn: Step) -> list[Message]:
    """What a model was shown since its last answer."""
    shown = normalise_messages(turn.get("input"))
    if not shown:  # The loop went on, so there were results, though the recording hides them.
        return [Message(role="tool")]
    last = max((i for i, message in enumerate(shown) if message["role"] == "assistant"), default=-1)
    return shown[last + 1 :]


def _result_of(
    request: ToolRequest, number: int, results: list[Message], named: list[Step]
) -> Message | None:
    for message in results:
        if message.get("tool_call_id") == request.id:
            return message
    for step in named:
        if "tool_result" in step and step.get("tool_call_id", request.id) == request.id:
            return Message(role="tool", content=as_text(step["tool_result"]))
    return results[min(number, len(results) - 1)] if results else None


def _answers(call: Step, request: ToolRequest, result: Message | None) -> bool:
    """Whether a decorated call was the tool itself, and not a helper that the tool used."""
    if "tool_args" not in call or holds_marker(call["tool_args"]):
        return True
    answer, said = call.get("tool_result"), result.get("content") if result else None
    if said is None or has_failed(call) or answer in (None, ""):
        return holds_values(call["tool_args"], request.arguments)
    return holds_values(value_in(said), answer) or as_text(answer) in said


def _is_all_of(call: Step, result: Message | None) -> bool:
    if result is None or "content" not in result or has_failed(call):
        return True
    return holds_values(call.get("tool_result"), value_in(result["content"])) and (
        call.get("tool_result") is not None or not value_in(result["content"])
    )


def _is_for(result: Message, request: ToolRequest) -> bool:
    """After an output, the next prompt is a new one that holds no result."""
    return result["role"] == "tool" and result.get("tool_call_id", request.id) == request.id


def _is_refusal(result: Message) -> bool:
    said = result.get("content", "")
    failed = result.get("is_error") or failure_in(value_in(said)) is not None
    return failed or bool(_REFUSAL.search(said[:300]))
