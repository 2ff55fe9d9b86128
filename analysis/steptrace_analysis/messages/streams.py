"""The chunks of a streamed answer, as the message that they spell."""

from contextlib import suppress
from typing import Any, Literal

from steptrace.event import Step, notes
from steptrace.event.facts import note
from steptrace_analysis.jsontext import parse_if_json

Chunk = dict[str, Any]
Api = Literal["chat", "messages", "responses"]

STREAMED = ("text", "thinking", "signature")
"""The fields of an Anthropic block that arrive in pieces."""


def api_of(chunks: Any) -> Api | None:
    """Whose stream this is: OpenAI's Chat Completions, Anthropic's Messages, or Responses."""
    for chunk in chunks if isinstance(chunks, list) else ():
        if not isinstance(chunk, dict) or "role" in chunk:
            return None
        match chunk:
            case {"choices": [{"delta": _}, *_]} | {"type": "chunk", "chunk": {"choices": _}}:
                return "chat"
            case {"type": "message_start" | "content_block_start" | "content_block_delta"}:
                return "messages"
            case {"type": str(kind), "response": dict()} if kind.startswith("response."):
                return "responses"
    return None


def gather(chunks: Any) -> Any:
    """The whole answer, in its provider's form. ``None`` if these are no chunks of a known one."""
    if api := api_of(chunks):
        with suppress(LookupError, TypeError, AttributeError):
            return {"chat": _chat, "messages": _messages, "responses": _responses}[api](chunks)
    return None


def _chat(stream: list[Chunk]) -> Any:
    message: dict[str, Any] = {"role": "assistant"}
    calls: dict[int, dict[str, Any]] = {}
    chunks = (event.get("chunk", event) for event in stream)  # The client's helper wraps them.
    for choice in (choice for chunk in chunks for choice in chunk.get("choices") or ()):
        if choice.get("index"):
            continue
        delta = choice.get("delta") or {}
        message["finish_reason"] = choice.get("finish_reason") or message.get("finish_reason")
        for field in ("content", "reasoning_content", "refusal"):
            message[field] = message.get(field, "") + (delta.get(field) or "")
        for part in delta.get("tool_calls") or ():
            empty = {"type": "function", "function": {"name": "", "arguments": ""}}
            call = calls.setdefault(part.get("index", 0), empty)
            call["id"] = part.get("id") or call.get("id")
            for field in ("name", "arguments"):
                call["function"][field] += (part.get("function") or {}).get(field) or ""
    return message | {"tool_calls": list(calls.values())}


def _messages(stream: list[Chunk]) -> Any:
    blocks: dict[int, dict[str, Any]] = {}
    message: dict[str, Any] = {"role": "assistant"}
    for event in stream:
        if event.get("type") == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif event.get("type") == "content_block_delta":
            block = blocks.setdefault(event.get("index", 0), {"type": "text"})
            if "citation" in event["delta"]:
                block["citations"] = [*(block.get("citations") or ()), event["delta"]["citation"]]
            for field in (*STREAMED, "partial_json"):
                if field in event["delta"]:
                    block[field] = block.get(field, "") + event["delta"][field]
        elif event.get("type") == "message_delta":
            message |= event["delta"]
    for block in blocks.values():
        if text := block.pop("partial_json", None):
            block["input"] = parse_if_json(text)
    return message | {"content": list(blocks.values())}


def _responses(stream: list[Chunk]) -> Any:
    return next(event["response"] for event in reversed(stream) if "response" in event)


def streamed_text(step: Step) -> str | None:
    """The whole text of a ``@model`` function that yielded it in pieces."""
    pieces = step.get("output")
    is_stream = step.get("hook") == "model" and str(note(step, notes.SHAPE)).endswith("stream")
    if is_stream and isinstance(pieces, list) and pieces:
        with suppress(TypeError):
            return "".join(piece for piece in pieces if piece is not None)
    return None


def shown_output(step: Step) -> Any:
    text = streamed_text(step)
    return step.get("output") if text is None else {"role": "assistant", "content": text}
