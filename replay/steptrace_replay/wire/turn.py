"""One answer of a model, ready to be written in any provider's format."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from steptrace.event import Step
from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_analysis.messages import Message, normalise_messages
from steptrace_analysis.messages.parts import REASONING_TYPES, first_text

Event = dict[str, Any]
"""A server-sent event's data."""

Block = dict[str, Any]
"""An entry of a message's ``layout``. A ``call`` holds its ``call``, an ``other`` its ``part``."""

_CUT_SHORT = frozenset(
    {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "incomplete"}
)
_FILTERED = frozenset({"content_filter", "content-filter", "content_filtered", "refusal", "safety"})


@dataclass(frozen=True)
class Request:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Turn:
    id: str
    model: str
    blocks: list[Block]
    reasoning: str
    finish_reason: str
    """In the words of whoever recorded it, or empty."""
    stop_sequence: str | None
    input_tokens: int
    """With those read from and written to the cache."""
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int
    reasoning_tokens: int

    @property
    def calls(self) -> list[Request]:
        """Those that the agent has to run, and none that the provider ran."""
        return [block["call"] for block in self.blocks if block["type"] == "call"]

    @property
    def cut_short(self) -> bool:
        return self.finish_reason.lower() in _CUT_SHORT

    @property
    def filtered(self) -> bool:
        return self.finish_reason.lower() in _FILTERED

    def texts(self, kind: str) -> list[str]:
        return [block["text"] for block in self.blocks if block["type"] == kind]


def turn_of(step: Step, asked_model: str) -> Turn:
    """An output that is not messages, such as a replaced result, is the model's text."""
    output = step.get("output")
    messages = normalise_messages(output) or [
        {"role": "assistant", "content": as_text(output) if output else ""}
    ]
    said = [message for message in messages if message["role"] == "assistant"]
    ended = next((m for m in reversed(said) if "finish_reason" in m), Message(role="assistant"))
    return Turn(
        id=step.get("response_id") or new_id("resp"),
        model=step.get("model") or asked_model,
        blocks=[block for message in said for block in _blocks(message)],
        reasoning="".join(message.get("reasoning", "") for message in said),
        finish_reason=ended.get("finish_reason", ""),
        stop_sequence=ended.get("stop_sequence"),
        input_tokens=step.get("input_tokens", 0),
        cached_tokens=step.get("cached_input_tokens", 0),
        cache_write_tokens=step.get("cache_write_tokens", 0),
        output_tokens=step.get("output_tokens", 0),
        reasoning_tokens=step.get("reasoning_tokens", 0),
    )


def _blocks(message: Message) -> Iterator[Block]:
    """What the layout does not place goes where it usually is."""
    layout = message.get("layout", [])
    kinds = [entry["type"] for entry in layout]
    others = [_other(part) for part in message.get("other_parts", ())]
    calls = [
        {
            "type": "call",
            "call": Request(
                c.get("id") or new_id("call"), c["name"], as_text(c.get("arguments", {}))
            ),
        }
        for c in message.get("tool_calls", ())
    ]
    thought = "reasoning" in kinds or any(block["type"] == "reasoning" for block in others)
    if "reasoning" in message and not thought:
        yield {"type": "reasoning", "text": message["reasoning"]}
    if "other" not in kinds:
        yield from others
    if message.get("content") and "text" not in kinds and "refusal" not in kinds:
        yield {"type": "text", "text": message["content"]}
    waiting = {"call": iter(calls), "other": iter(others)}
    for entry in layout:
        if entry["type"] not in waiting:
            yield entry | {"text": as_text(entry.get("text", ""))}
        elif block := next(waiting[entry["type"]], None):
            yield block
    yield from waiting["call"]


def _other(part: Any) -> Block:
    """Reasoning and a provider's tools are told apart, since each sender has its own form."""
    part = part if isinstance(part, dict) else {"content": part}
    kind = str(part.get("type"))
    if kind in REASONING_TYPES:
        text = first_text(part, ("thinking", "content", "text", "reasoning"))
        return {"type": "reasoning", "text": text or "", "part": part}
    facts = {"id": first_text(part, ("id", "tool_call_id", "toolCallId")), "part": part}
    facts["name"] = first_text(part, ("name", "toolName"))
    if kind in ("tool_call", "server_tool_call"):
        given = _first(part, ("arguments", "args", "input", "server_tool_call"))
        return {"type": "provider_call", "arguments": parse_if_json(given) or {}, **facts}
    if kind in (
        "tool_call_response",
        "tool-result",
        "server_tool_call_response",
        "server_tool_result",
    ):
        result = _first(part, ("response", "result", "output", "server_tool_call_response"))
        return {"type": "provider_result", "result": result, **facts}
    return {"type": "other", "part": part | {"type": kind}}


def _first(part: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((part[key] for key in keys if key in part), None)


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(12).hex()}"
