"""Anthropic Messages."""

from collections.abc import Iterator
from typing import Any

from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_replay.endpoint.turn import Event, Turn


def response(turn: Turn) -> dict[str, Any]:
    content: list[dict[str, Any]] = [{"type": "text", "text": turn.text}] if turn.text else []
    content += [
        {"type": "tool_use", "id": c.id, "name": c.name, "input": parse_if_json(c.arguments)}
        for c in turn.calls
    ]
    return {
        "id": turn.id,
        "type": "message",
        "role": "assistant",
        "model": turn.model,
        "content": content,
        "stop_reason": "max_tokens" if turn.cut_short else "tool_use" if turn.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": max(
                0, turn.input_tokens - turn.cached_tokens - turn.cache_write_tokens
            ),
            "cache_read_input_tokens": turn.cached_tokens,
            "cache_creation_input_tokens": turn.cache_write_tokens,
            "output_tokens": turn.output_tokens,
        },
    }


def events(turn: Turn, request: dict[str, Any]) -> Iterator[Event]:
    whole = response(turn)
    begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": whole | begun}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": as_text(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": turn.output_tokens}}
    yield {"type": "message_stop"}


def gather(stream: list[Event]) -> Any:
    """A stream as the message that it spells."""
    blocks: dict[int, dict[str, Any]] = {}
    message: dict[str, Any] = {"role": "assistant"}
    for event in stream:
        if event.get("type") == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif event.get("type") == "content_block_delta":
            block = blocks[event["index"]]
            for field in ("text", "thinking", "signature", "partial_json"):
                if field in event["delta"]:
                    block[field] = block.get(field, "") + event["delta"][field]
        elif event.get("type") == "message_delta":
            message["stop_reason"] = event["delta"].get("stop_reason")
    for block in blocks.values():
        if text := block.pop("partial_json", None):
            block["input"] = parse_if_json(text)
    return message | {"content": list(blocks.values())}
