"""OpenAI Chat Completions."""

import time
from collections.abc import Iterator
from typing import Any

from steptrace_replay.wire.turn import Event, Turn


def response(turn: Turn, request: dict[str, Any]) -> dict[str, Any]:
    text, refusal = "".join(turn.texts("text")), "".join(turn.texts("refusal"))
    content = text or (None if refusal or turn.calls or turn.filtered else "")
    message: dict[str, Any] = {"role": "assistant", "content": content, "refusal": refusal or None}
    if annotations := [note for block in turn.blocks for note in block.get("annotations", ())]:
        message["annotations"] = annotations
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if turn.calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in turn.calls
        ]
    # A call that ``tool_choice`` forced ends on "stop".
    finish_reason = "tool_calls" if turn.calls and turn.finish_reason != "stop" else "stop"
    if turn.cut_short or turn.filtered:
        finish_reason = "length" if turn.cut_short else "content_filter"
    return {
        "id": turn.id,
        "object": "chat.completion",
        "created": int(time.time()),
        "model": turn.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": turn.input_tokens,
            "completion_tokens": turn.output_tokens,
            "total_tokens": turn.input_tokens + turn.output_tokens,
            "prompt_tokens_details": {"cached_tokens": turn.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": turn.reasoning_tokens},
        },
    }


def events(whole: dict[str, Any], request: dict[str, Any]) -> Iterator[Event]:
    [choice], usage = whole.pop("choices"), whole.pop("usage")
    whole["object"] = "chat.completion.chunk"

    def chunk(delta: dict[str, Any], finish_reason: str | None = None) -> Event:
        return whole | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    calls = choice["message"].pop("tool_calls", ())
    yield chunk(choice["message"])
    for index, call in enumerate(calls):
        yield chunk({"tool_calls": [call | {"index": index}]})
    yield chunk({}, choice["finish_reason"])
    if (request.get("stream_options") or {}).get("include_usage"):
        yield whole | {"choices": [], "usage": usage}
