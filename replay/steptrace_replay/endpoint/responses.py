"""OpenAI Responses."""

import time
from collections.abc import Iterator
from typing import Any

from steptrace_replay.endpoint.turn import Event, Turn


def response(turn: Turn) -> dict[str, Any]:
    output: list[dict[str, Any]] = [
        {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id, "name": call.name}
        | {"arguments": call.arguments, "status": "completed"}
        for call in turn.calls
    ]
    if turn.text or not output:
        text = {"type": "output_text", "text": turn.text, "annotations": []}
        message = {"type": "message", "id": f"msg_{turn.id}", "role": "assistant"}
        output.insert(0, message | {"status": "completed", "content": [text]})
    return {
        "id": turn.id,
        "object": "response",
        "created_at": int(time.time()),
        "model": turn.model,
        "status": "incomplete" if turn.cut_short else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if turn.cut_short else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": turn.input_tokens,
            "output_tokens": turn.output_tokens,
            "total_tokens": turn.input_tokens + turn.output_tokens,
            "input_tokens_details": {
                "cached_tokens": turn.cached_tokens,
                "cache_write_tokens": turn.cache_write_tokens,
            },
            "output_tokens_details": {"reasoning_tokens": turn.reasoning_tokens},
        },
    }


def events(turn: Turn, request: dict[str, Any]) -> Iterator[Event]:
    for number, (kind, fields) in enumerate(_events(response(turn))):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _events(whole: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    begun: Event = whole | {"status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty: dict[str, Any] = {"content": []} if "content" in item else {"arguments": ""}
        opened = item | empty | {"status": "in_progress"}
        yield "output_item.added", {"output_index": index, "item": opened}
        if "content" in item:
            [part], place = item["content"], place | {"content_index": 0}
            yield "content_part.added", place | {"part": part | {"text": ""}}
            yield "output_text.delta", place | {"delta": part["text"], "logprobs": []}
            yield "output_text.done", place | {"text": part["text"], "logprobs": []}
            yield "content_part.done", place | {"part": part}
        else:
            yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
            done = {"arguments": item["arguments"], "name": item["name"]}
            yield "function_call_arguments.done", place | done
        yield "output_item.done", {"output_index": index, "item": item}
    yield whole["status"], {"response": whole}


def gather(stream: list[Event]) -> Any:
    return next((event["response"] for event in reversed(stream) if "response" in event), None)
