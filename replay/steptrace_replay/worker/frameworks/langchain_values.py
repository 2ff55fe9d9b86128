"""LangChain's and LangGraph's objects, from the JSON that a trace has of them."""

import sys
from collections.abc import Iterator
from typing import Any

_MESSAGES = ("human", "ai", "tool", "system", "chat", "remove")


def revive(value: Any) -> Any:
    from langchain_core.documents import Document
    from langchain_core.messages import messages_from_dict

    match value:
        case {"type": str(kind), "data": {"content": _} as data} if kind in _MESSAGES:
            return messages_from_dict([{"type": kind, "data": revive(data)}])[0]
        case {"type": "AIMessageChunk", "data": dict(data)}:
            return revive({"type": "ai", "data": data | {"type": "ai"}})
        case {"type": "Document", "page_content": str()}:
            return Document(**value)
        case dict():
            return {key: revive(item) for key, item in value.items()}
        case list():
            return [revive(item) for item in value]
    return value


def as_commands(result: Any, given: Any, call_id: str | None) -> Any:
    """A tool's result, as the ``Command`` or the list of them that it was.

    Raises ``ValueError`` if the trace has only the text of a part.
    """
    if isinstance(result, list) and any(map(_is_command, result)):
        return [as_commands(item, given, call_id) for item in result]
    if not _is_command(result):
        return result
    targets = result["goto"] if isinstance(result["goto"], list) else [result["goto"]]
    if not all(isinstance(target, str) and not target.startswith("Send(") for target in targets):
        raise ValueError("it returned a Send, which the trace does not hold as data")
    update = revive(result["update"])
    if isinstance(update, dict) and isinstance(update.get("messages"), list):
        update["messages"] = list(_in_this_run(update["messages"], given, call_id))
    return sys.modules["langgraph.types"].Command(**result | {"update": update})


def _is_command(value: Any) -> bool:
    fits = isinstance(value, dict) and value.keys() == {"graph", "update", "resume", "goto"}
    return fits and "langgraph.types" in sys.modules


def _in_this_run(messages: list[Any], given: Any, call_id: str | None) -> Iterator[Any]:
    """A tool may pass on the state's messages, which have other ids in each run."""
    live = _state_messages(given)
    for message in messages:
        kind, content = getattr(message, "type", None), getattr(message, "content", None)
        same = next((m for m in live if (m.type, m.content) == (kind, content)), None)
        if kind == "tool" and call_id and message is messages[-1]:
            message.tool_call_id, message.id = call_id, None
        elif same is not None:
            live.remove(message := same)
        yield message


def _state_messages(given: Any) -> list[Any]:
    """From the arguments that the graph injected: the runtime, the state, or its messages."""
    for value in given.values() if isinstance(given, dict) else ():
        state = getattr(value, "state", value)
        found = (
            state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
        )
        if isinstance(found, list) and found and all(hasattr(m, "content") for m in found):
            return list(found)
    return []
