"""The tool calls that a model's answer asks for, and what a recording shows came of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import has_failed, hook_of, is_span, note
from steptrace.event.returned import failure_in
from steptrace.redaction.markers import holds_marker
from steptrace_analysis.jsontext import as_text, leaves, parse_if_json
from steptrace_analysis.messages import Message, normalise_messages
from steptrace_replay.recorded.prompts import describe_tools, value_in
from steptrace_replay.recorded.steps import own_steps
from steptrace_replay.wire.turn import turn_of

_RUN_BY_THE_CLIENT = ("computer_call", "shell_call", "local_shell_call", "apply_patch_call")
"""The items of the Responses API that are no function calls, and that the agent still runs."""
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
    calls = turn_of(step, "").calls
    found = [ToolRequest(call.name, parse_if_json(call.arguments), call.id) for call in calls]
    return found + [
        ToolRequest(part["type"].removesuffix("_call"))
        for message in normalise_messages(step.get("output")) or ()
        for part in message.get("other_parts", ())
        if isinstance(part, dict) and part.get("type") in _RUN_BY_THE_CLIENT
    ]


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
            fate.answered_by |= {
                step["tool_name"]
                for step in after
                if step.get("hook") == "tool"
                and (step in named or step["tool_name"] not in asked)
                and (step in named or _answers(step, request, result))
            }
            scopes = (str(note(step, "otel.scope")) for step in (own[start], *named))
            fate.by_hooked_framework |= any(map(_HOOKED_SCOPE.search, scopes))
            held = any(step.get("policy_result") in ("deny", "ask_human") for step in after)
            spanned = any(is_span(step) for step in named)
            fate.ran |= spanned or not (held or result is None or _is_refusal(result))
    return found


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


def _is_refusal(result: Message) -> bool:
    said = result.get("content", "")
    failed = result.get("is_error") or failure_in(value_in(said)) is not None
    return failed or bool(_REFUSAL.search(said[:300]))
