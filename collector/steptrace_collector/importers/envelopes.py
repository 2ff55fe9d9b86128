"""Envelopes: objects that only wrap a list of items, such as ``{"steps": [...]}``."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from steptrace_analysis.contract.errors import BadInputError
from steptrace_collector.events.decode import Unreadable
from steptrace_collector.events.spellings import snake_case
from steptrace_collector.events.steps import field_named
from steptrace_collector.exporting import archive
from steptrace_collector.importers import transcripts
from steptrace_collector.importers.formats import FORMATS
from steptrace_collector.importers.items import ONLY_IN_STEPS, TASK_IDS, Item, has_any
from steptrace_collector.limits import MAX_REQUEST_BYTES

_LISTS = frozenset({"steps", "events", "data", "items", "records", "results", "runs", "scores"})


def is_envelope(key: str, members: dict[str, Any]) -> bool:
    """Whether the list under ``key`` holds items, rather than being a field of one."""
    name = snake_case(key)
    if any(name in known.LISTS for known in FORMATS):
        return True
    if name not in _LISTS or transcripts.messages_key(members):
        return False
    return not has_any(members, ONLY_IN_STEPS if name == "steps" else ONLY_IN_STEPS | TASK_IDS)


def is_foreign(value: Any) -> bool:
    """Whether this is an object that does not even try to be something importable."""
    return (
        isinstance(value, dict)
        and archive.MARKER not in value
        and not has_any(value, TASK_IDS)
        and not transcripts.messages_key(value)
    )


def unwrapped(items: Iterable[Item]) -> Iterator[Item]:
    """Open envelopes, and join messages that stand one by one into a transcript."""
    chat: Item | None = None
    for item in (inner for outer in items for inner in _opened(outer)):
        is_message = item.envelope is None and _is_message(item.value)
        about = _conversation_of(item.value) if is_message else {}
        goes_on = is_message and item.index != 1 and chat and about == _conversation_of(chat.value)
        if chat and not (goes_on or isinstance(item.value, Unreadable)):
            yield chat
            chat = None
        if not is_message:
            yield item
            continue
        chat = chat or Item({"messages": [], **about}, 0, item.line)
        chat.value["messages"].append(item.value)
        chat.size += item.size
        if chat.size > MAX_REQUEST_BYTES:
            raise BadInputError(
                f"the messages from line {chat.line} on form one transcript of over"
                f" {MAX_REQUEST_BYTES // 2**20} MiB; put each run's under its own messages key"
            )
    if chat:
        yield chat


def _opened(item: Item) -> Iterator[Item]:
    value = item.value
    if isinstance(value, list) and value and all(map(_is_message, value)):
        yield replace(item, value={"messages": value})
    elif isinstance(value, list):
        yield from _elements(item, value, item.envelope)
    elif isinstance(value, dict) and item.envelope is None and list in map(type, value.values()):
        lists = [k for k, v in value.items() if isinstance(v, list) and is_envelope(k, value)]
        lists = [key for key in lists if all(isinstance(v, dict) for v in value[key][:1])]
        members = {key: member for key, member in value.items() if key not in lists}
        for key in lists:
            yield from _elements(item, value[key], (key, members))
        if not lists:
            yield item
        elif about_task := _about_task(members):
            yield replace(item, value=about_task)
    else:
        yield item


def _elements(
    item: Item, values: list[Any], envelope: tuple[str, dict[str, Any]] | None
) -> Iterator[Item]:
    for index, value in enumerate(values, 1):
        yield Item(value, item.size // len(values), item.line, index, envelope)


def _about_task(members: dict[str, Any]) -> dict[str, Any] | None:
    """What a task that lists its steps says about itself, as a step that is not counted."""
    fields = {field_named(key) for key, value in members.items() if value is not None}
    if len(members) < 2 or fields.isdisjoint(TASK_IDS):
        return None
    # A task step without an end would make the task look abandoned.
    return members | {"kind": "task" if "terminal" in fields else "span"}


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and not has_any(value, TASK_IDS)


def _conversation_of(value: dict[str, Any]) -> dict[str, Any]:
    for key in ("conversation_id", "session_id", "thread_id"):
        if key in value:
            return {"conversation_id": value[key]}
    return {}
