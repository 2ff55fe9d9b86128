"""Anthropic Messages."""

from collections.abc import Iterator
from typing import Any

from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_analysis.messages.streams import STREAMED
from steptrace_replay.wire.turn import Block, Event, Turn

_OWN_REASONS = frozenset(
    {"stop_sequence", "pause_turn", "model_context_window_exceeded", "compaction", "end_turn"}
)
_OWN_BLOCKS = ("_tool_use", "_tool_result", "redacted_thinking", "container_upload", "compaction")


def block_of(block: Block, turn: Turn) -> dict[str, Any] | None:
    """``None`` if the recording holds too little of it, or this format has no such block."""
    part = block.get("part", {})
    match block["type"]:
        case "text" | "refusal":
            cited = {"citations": block["citations"]} if "citations" in block else {}
            return {"type": "text", "text": block["text"], **cited}
        case "reasoning":
            signature = part.get("signature") or "not-recorded"
            return {"type": "thinking", "thinking": block["text"], "signature": signature}
        case "call":
            call = block["call"]
            given = parse_if_json(call.arguments)
            return {"type": "tool_use", "id": call.id, "name": call.name, "input": given}
        case "provider_call":
            used = {"id": block["id"], "name": block["name"], "input": block["arguments"]}
            if server := part.get("anthropic_mcp_server_name"):
                return {"type": "mcp_tool_use", "server_name": server, **used}
            return {"type": "server_tool_use", **used}
        case "provider_result":
            kind = f"{_tool_behind(block, turn)}_tool_result"
            return {"type": kind, "tool_use_id": block["id"], "content": block["result"]}
    if part.get("type") == "anthropic_redacted_thinking":  # The client's spans omit the data.
        return {"type": "redacted_thinking", "data": ""}
    if not part.get("type", "").endswith(_OWN_BLOCKS) or part["type"].startswith("anthropic_"):
        return None
    # LangChain leaves the traces of a stream on its blocks.
    whole = {key: value for key, value in part.items() if key not in ("index", "partial_json")}
    return whole | (
        {"input": parse_if_json(part["partial_json"])} if part.get("partial_json") else {}
    )


def _tool_behind(result: Block, turn: Turn) -> str:
    """After a pause the call is in an earlier turn, and only the result's own type tells."""
    if str(result["id"]).startswith("mcptoolu_"):
        return "mcp"
    content = result["result"]
    kind = str(content.get("type", "")) if isinstance(content, dict) else ""
    names = [b["name"] for b in turn.blocks if b.get("name") and b["id"] == result["id"]]
    name = kind.partition("_tool_result")[0].removesuffix("_result") or next(
        iter(names), "web_search"
    )
    families = ("tool_search", "text_editor_code_execution")
    return next((family for family in families if name.startswith(family)), name)


def _stop_reason(turn: Turn) -> str:
    if turn.finish_reason in _OWN_REASONS:
        return turn.finish_reason
    if turn.filtered or turn.texts("refusal"):
        return "refusal"
    return "max_tokens" if turn.cut_short else "tool_use" if turn.calls else "end_turn"


def response(turn: Turn, request: dict[str, Any]) -> dict[str, Any]:
    content = [written for block in turn.blocks if (written := block_of(block, turn))]
    reason, sequence = _stop_reason(turn), turn.stop_sequence
    if reason == "stop_sequence" and not sequence:
        sequence = next(iter(request.get("stop_sequences") or ()), None)
    return {
        "id": turn.id,
        "type": "message",
        "role": "assistant",
        "model": turn.model,
        "content": content,
        "stop_reason": reason,
        "stop_sequence": sequence,
        "usage": {
            "input_tokens": max(
                0, turn.input_tokens - turn.cached_tokens - turn.cache_write_tokens
            ),
            "cache_read_input_tokens": turn.cached_tokens,
            "cache_creation_input_tokens": turn.cache_write_tokens,
            "output_tokens": turn.output_tokens,
        },
    }


def events(whole: dict[str, Any], request: dict[str, Any]) -> Iterator[Event]:
    begun = {
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": whole["usage"] | {"output_tokens": 0},
    }
    yield {"type": "message_start", "message": whole | begun}
    for index, block in enumerate(whole["content"]):
        fields = [field for field in STREAMED if field in block]
        empty = block | dict.fromkeys(fields, "")
        deltas = [{"type": f"{field}_delta", field: block[field]} for field in fields]
        if block["type"] == "text":
            deltas += [
                {"type": "citations_delta", "citation": c} for c in empty.pop("citations", ())
            ]
        if "input" in block:
            empty["input"] = {}
            deltas.append({"type": "input_json_delta", "partial_json": as_text(block["input"])})
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {key: whole[key] for key in ("stop_reason", "stop_sequence")}
    usage = {"output_tokens": whole["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}
