"""One answer of a model, ready to be written in any provider's format."""

import os
from dataclasses import dataclass
from typing import Any

from steptrace.event import Step
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.messages import normalise_messages

Event = dict[str, Any]
"""A server-sent event's data."""

_CUT_SHORT = ("length", "max_tokens", "max_output_tokens")


@dataclass(frozen=True)
class Request:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Turn:
    id: str
    model: str
    text: str
    reasoning: str
    calls: list[Request]
    cut_short: bool
    input_tokens: int
    """With those read from and written to the cache."""
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int
    reasoning_tokens: int


def turn_of(step: Step, asked_model: str) -> Turn:
    """An output that is not messages, such as a replaced result, is the model's text."""
    output = step.get("output")
    messages = normalise_messages(output) or [
        {"role": "assistant", "content": as_text(output) if output else ""}
    ]
    said = [message for message in messages if message["role"] == "assistant"]
    return Turn(
        id=step.get("response_id") or _new_id("resp"),
        model=step.get("model") or asked_model,
        text="".join(message.get("content", "") for message in said),
        reasoning="".join(message.get("reasoning", "") for message in said),
        calls=[
            Request(
                call.get("id") or _new_id("call"), call["name"], as_text(call.get("arguments", {}))
            )
            for message in said
            for call in message.get("tool_calls", ())
        ],
        cut_short=any(message.get("finish_reason") in _CUT_SHORT for message in said),
        input_tokens=step.get("input_tokens", 0),
        cached_tokens=step.get("cached_input_tokens", 0),
        cache_write_tokens=step.get("cache_write_tokens", 0),
        output_tokens=step.get("output_tokens", 0),
        reasoning_tokens=step.get("reasoning_tokens", 0),
    )


def _new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(12).hex()}"
