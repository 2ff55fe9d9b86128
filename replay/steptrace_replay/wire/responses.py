"""OpenAI Responses."""

import time
from collections.abc import Iterator
from typing import Any

from steptrace_analysis.messages.normalise import is_response_item
from steptrace_analysis.messages.parts import CALL_TYPES
from steptrace_replay.wire.turn import Block, Event, Turn, new_id

_ITEM_TYPES = {
    "web_search": "web_search_call",
    "file_search": "file_search_call",
    "code_execution": "code_interpreter_call",
    "code_interpreter": "code_interpreter_call",
}


def item_of(block: Block, turn: Turn) -> dict[str, Any] | None:
    """``None`` if the recording holds too little of it, or this format has no such item."""
    part: dict[str, Any] = {k: v for k, v in block.get("part", {}).items() if k != "index"}
    match block["type"]:
        case "text" | "refusal":
            said = {"type": "refusal", "refusal": block["text"]}
            if block["type"] == "text":
                said = {"type": "output_text", "text": block["text"]}
                said["annotations"] = block.get("annotations", [])
            message = {"type": "message", "id": new_id("msg"), "role": "assistant"}
            return message | {"status": "completed", "content": [said]}
        case "reasoning" if "summary" in part:
            return {"id": new_id("rs")} | part
        case "reasoning":
            summary = [{"type": "summary_text", "text": block["text"]}] if block["text"] else []
            item = {"type": "reasoning", "id": part.get("id") or new_id("rs"), "summary": summary}
            return item | {"encrypted_content": part.get("encrypted_content")}
        case "call":
            call = block["call"]
            item = {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id}
            return item | {"name": call.name, "arguments": call.arguments, "status": "completed"}
        case "provider_call":
            return _provider_item(block, turn)
        case "other" if is_response_item(part) and part["type"] not in CALL_TYPES:
            return part
    return None


def _provider_item(call: Block, turn: Turn) -> dict[str, Any] | None:
    """One item holds both the call and its result."""
    name, given = call["name"] or "", call["arguments"]
    kind = _ITEM_TYPES.get(name.removesuffix("_call"))
    if kind is None or not isinstance(given, dict):
        return None
    item = {"type": kind, "id": call["id"], "status": "completed"}
    if kind == "web_search_call":
        item["action"] = {"type": "search"} | given
    else:
        item |= given
    for block in turn.blocks:
        if block["type"] == "provider_result" and block["id"] == call["id"]:
            result = block["result"] if isinstance(block["result"], dict) else {}
            item |= {key: result[key] for key in result.keys() & {"status", "results"}}
            if "logs" in result:
                item["outputs"] = [{"type": "logs", "logs": logs} for logs in result["logs"]]
    return item


def response(turn: Turn, request: dict[str, Any]) -> dict[str, Any]:
    output: list[dict[str, Any]] = []
    reason = "max_output_tokens" if turn.cut_short else "content_filter" if turn.filtered else None
    for block in turn.blocks or ([] if reason else [{"type": "text", "text": ""}]):
        item = item_of(block, turn)
        if item and block.get("same_item") and output and output[-1]["type"] == "message":
            output[-1]["content"] += item["content"]
        elif item:
            output.append(item)
    return {
        "id": turn.id,
        "object": "response",
        "created_at": int(time.time()),
        "model": turn.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "previous_response_id": request.get("previous_response_id"),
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


def events(whole: dict[str, Any], request: dict[str, Any]) -> Iterator[Event]:
    for number, (kind, fields) in enumerate(_events(whole)):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _events(whole: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    begun: Event = whole | {"status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item.get("id")}
        empty: dict[str, dict[str, Any]] = {
            "message": {"content": [], "status": "in_progress"},
            "function_call": {"arguments": "", "status": "in_progress"},
            "reasoning": {"summary": []},
        }
        yield (
            "output_item.added",
            {"output_index": index, "item": item | empty.get(item["type"], {})},
        )
        if item["type"] == "message":
            for number, part in enumerate(item["content"]):
                yield from _part_events(
                    "content_part", part["type"], part, place | {"content_index": number}
                )
        elif item["type"] == "reasoning":
            for number, part in enumerate(item["summary"] or ()):
                at = place | {"summary_index": number}
                yield from _part_events(
                    "reasoning_summary_part", "reasoning_summary_text", part, at
                )
        elif item["type"] == "function_call":
            yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
            done = {"arguments": item["arguments"], "name": item["name"]}
            yield "function_call_arguments.done", place | done
        yield "output_item.done", {"output_index": index, "item": item}
    yield whole["status"], {"response": whole}


def _part_events(
    holder: str, kind: str, part: dict[str, Any], place: dict[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    field = "refusal" if kind == "refusal" else "text"
    yield f"{holder}.added", place | {"part": part | {field: ""}}
    yield f"{kind}.delta", place | {"delta": part[field], "logprobs": []}
    for number, annotation in enumerate(part.get("annotations", ())):
        yield (
            f"{kind}.annotation.added",
            place | {"annotation_index": number, "annotation": annotation},
        )
    yield f"{kind}.done", place | {field: part[field], "logprobs": []}
    yield f"{holder}.done", place | {"part": part}
