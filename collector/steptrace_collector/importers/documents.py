"""What a value in a file is, going by its shape, and the records that it gives."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.records import Decoded
from steptrace_collector.events.decode import Unreadable
from steptrace_collector.events.errors import quoted
from steptrace_collector.events.identity import Occurrences
from steptrace_collector.events.notation import Notation
from steptrace_collector.events.scores import score_record
from steptrace_collector.events.spellings import snake_case
from steptrace_collector.events.steps import field_named, step_record
from steptrace_collector.exporting import archive
from steptrace_collector.importers import tau2, transcripts
from steptrace_collector.importers.items import Item
from steptrace_collector.limits import MAX_REQUEST_BYTES
from steptrace_collector.otlp.decode import Signal, decode_json

_OTLP: dict[str, Signal] = {"resource_spans": "traces", "resource_logs": "logs"}
_LISTS = frozenset({"steps", "events", "data", "items", "records", "results", "runs", "scores"})
_TASK_IDS = frozenset({"task_id", "trace_id"})
_ONLY_IN_STEPS = frozenset({"step_id", "seq", "kind", "tool_name", "selected", "parent_id"})
_SCORE_KEYS = frozenset(
    {"task_id", "run_id", "trace_id", "name", "value", "score_id", "step_id"}
    | {"created_at", "ts", "timestamp", "comment", "source"}
)


def is_envelope(key: str, members: dict[str, Any]) -> bool:
    """Whether the list under ``key`` holds items, rather than being a field of one."""
    name = snake_case(key)
    if name in _OTLP or name in ("simulations", "resource_metrics"):
        return True
    if name not in _LISTS or transcripts.messages_key(members):
        return False
    fields = _fields(members)
    return fields.isdisjoint(_ONLY_IN_STEPS) and (name == "steps" or fields.isdisjoint(_TASK_IDS))


def is_foreign(value: Any) -> bool:
    """Whether this is an object that does not even try to be something importable."""
    return (
        isinstance(value, dict)
        and archive.MARKER not in value
        and _fields(value).isdisjoint(_TASK_IDS)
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


def decode_item(item: Item, notation: Notation, occurrences: Occurrences) -> Decoded:
    """Raises ``BadInputError`` when nothing in it can be kept."""
    value = item.value
    if isinstance(value, Decoded):
        return value
    if isinstance(value, Unreadable):
        raise BadInputError(value.reason)
    if not isinstance(value, dict):
        raise BadInputError(f"{quoted(value)} is not an object: write each event as a JSON object")
    if archive.MARKER in value:
        return Decoded([archive.record_from_json(value)])
    if item.envelope:
        key, members = item.envelope
        if signal := _OTLP.get(snake_case(key)):
            return decode_json(signal, {key: [value]})
        if snake_case(key) == "resource_metrics":
            return Decoded()  # As over HTTP: a collector's file holds all signals.
        if snake_case(key) == "simulations":
            run = tau2.as_transcript(value, members.get("info"))
            return Decoded(transcripts.records(run, value, notation, occurrences))
        if _fields(value).isdisjoint(_TASK_IDS):
            value = {k: v for k, v in members.items() if field_named(k) in _TASK_IDS} | value
    if transcripts.messages_key(value) and _fields(value).isdisjoint(_ONLY_IN_STEPS):
        return Decoded(transcripts.records(value, value, notation, occurrences))
    if len(value) <= 9 and {"name", "value"} <= set(map(snake_case, value)) <= _SCORE_KEYS:
        return Decoded([score_record(value, notation)])
    return Decoded([step_record(value, item.notation or notation, occurrences)])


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
    fields = _fields({key: value for key, value in members.items() if value is not None})
    if len(members) < 2 or fields.isdisjoint(_TASK_IDS):
        return None
    # A task step without an end would make the task look abandoned.
    return members | {"kind": "task" if "terminal" in fields else "span"}


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and _fields(value).isdisjoint(_TASK_IDS)


def _conversation_of(value: dict[str, Any]) -> dict[str, Any]:
    for key in ("conversation_id", "session_id", "thread_id"):
        if key in value:
            return {"conversation_id": value[key]}
    return {}


def _fields(value: dict[str, Any]) -> set[str | None]:
    return set(map(field_named, value))
