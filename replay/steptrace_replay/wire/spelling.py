"""A message as the chunks that a streaming ``@model`` function would have yielded."""

from collections.abc import Iterator
from typing import Any

from steptrace.event import Step, notes
from steptrace.event.facts import has_usage, note
from steptrace_analysis.messages.streams import api_of
from steptrace_replay.wire import chat, messages, responses
from steptrace_replay.wire.turn import Event, turn_of

FORMS = ("chat", "chat_objects", "messages", "responses")

_DELTA = dict.fromkeys(("role", "content", "refusal", "tool_calls", "function_call"))
_CHUNK = dict.fromkeys(("usage", "system_fingerprint", "service_tier"))
_CLASSES = {
    "choices": "Choice",
    "delta": "ChoiceDelta",
    "tool_calls": "ChoiceDeltaToolCall",
    "function": "ChoiceDeltaToolCallFunction",
}
_HELPERS_EVENTS = frozenset({"chunk", "text", "input_json", "thinking"})


def form_of(step: Step) -> str | None:
    """``None`` if only the provider's client can make chunks like those that were recorded."""
    chunks = step.get("output")
    if not (api := api_of(chunks)):
        return None
    if any(type(one) is dict and str(one.get("type")) in _HELPERS_EVENTS for one in chunks or ()):
        return None
    if note(step, notes.RESULT_TYPES):
        return "chat_objects" if api == "chat" else None
    return api


def spell(reply: Step, form: str) -> tuple[list[Event], list[list[Any]]]:
    """The chunks, and the notes that turn them into objects."""
    turn = turn_of(reply, "")
    protocol = {"messages": messages, "responses": responses}.get(form, chat)
    whole = protocol.response(turn, {})
    usage = whole["usage"] if has_usage(reply) else None
    chunks = list(protocol.events(whole, {}))
    if protocol is chat:
        # The client's objects have every field, and an agent may read one that is empty.
        chunks = [_CHUNK | chunk for chunk in chunks]
        for [choice] in (chunk["choices"] for chunk in chunks):
            choice |= {"delta": _DELTA | choice["delta"], "logprobs": None}
        chunks[-1]["usage"] = usage
    return chunks, list(_objects(chunks, [], "ChatCompletionChunk")) if "objects" in form else []


def _objects(value: Any, path: list[Any], name: str) -> Iterator[list[Any]]:
    """Inner ones first, as the SDK notes them."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _objects(item, [*path, index], name)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _objects(item, [*path, key], _CLASSES.get(key) or key)
        yield [path, f"object:{name}"]
