"""Redacts a span or a log record, and keeps the hash of the tool arguments that this changes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from steptrace.hashing import args_hash
from steptrace.redaction.markers import ARGUMENTS
from steptrace.redaction.privacy import PERSON_FIELDS, Privacy
from steptrace.redaction.redactor import OnChange
from steptrace_analysis.contract.records import Record
from steptrace_analysis.messages import normalise_messages
from steptrace_collector.conventions.span import Span
from steptrace_collector.conventions.step import read_span
from steptrace_collector.otlp.records import TASK_ID_KEYS

_CONTENT = ("name", "status_message", "trace_state", "body", "attributes")
_HOLDERS = ("resource", "scope")
_PEOPLE = frozenset(
    {"user.id", "enduser.id", "session.id", "gen_ai.conversation.id"}
    | {"ai.telemetry.metadata.userId", "ai.telemetry.metadata.sessionId"}
    | {f"steptrace.{field}" for field in PERSON_FIELDS}
)
_JOINS = frozenset({*TASK_ID_KEYS, "steptrace.replay_of", "steptrace.tool_args_hash"})


def redacted(record: Record, privacy: Privacy) -> dict[str, Any]:
    body = _redact(record.body, privacy, None)
    if body == record.body:
        return record.body
    step = as_span(record).step
    if requested := set(_requested_hashes(step)):
        body = _redact(record.body, privacy, _hash_keeper(requested))
    if record.kind == "span":
        _keep_facts(step, as_span(replace(record, body=body)).step, body, privacy)
    return body


def as_span(record: Record) -> Span:
    """A log record is read as it will be beside a model call."""
    if record.kind == "span":
        return read_span(record, [])
    call = {"attributes": {"gen_ai.operation.name": "chat"}}
    return read_span(Record("span", record.stream, record.key, call), [record])


def _keep_facts(
    before: dict[str, Any], after: dict[str, Any], body: dict[str, Any], privacy: Privacy
) -> None:
    facts = {
        field: privacy.person(before[field])
        for field in PERSON_FIELDS
        if field in before and before[field] != after.get(field)
    }
    whole = "tool_args" in before and "tool_args" not in before.get("truncated", ())
    if whole and "tool_args_hash" not in before and before["tool_args"] != after.get("tool_args"):
        facts["tool_args_hash"] = args_hash(before["tool_args"])
    if facts:
        body["attributes"] = body.get("attributes", {}) | {
            f"steptrace.{field}": value for field, value in facts.items()
        }


def _requested_hashes(step: dict[str, Any]) -> Iterator[str]:
    for field in ("input", "output") if step["kind"] == "model" else ():
        for message in normalise_messages(step.get(field)) or ():
            for call in message.get("tool_calls", ()):
                if "arguments" in call and "args_hash" not in call:
                    yield args_hash(call["arguments"])


def _hash_keeper(requested: set[str]) -> OnChange:
    """The hash goes among the arguments, so it travels with them in every convention."""

    def keep(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
        digest = args_hash(before)
        return after | {ARGUMENTS: digest} if digest in requested else after

    return keep


def _redact(holder: dict[str, Any], privacy: Privacy, hook: OnChange | None) -> dict[str, Any]:
    kept = dict(holder)
    for name in holder.keys() & _CONTENT:
        kept[name] = privacy.redactor.value(holder[name], hook)
    if kept.get("attributes") is not holder.get("attributes"):
        sent = holder["attributes"]
        kept["attributes"] |= {key: sent[key] for key in _JOINS & sent.keys()}
        people = (key for key in _PEOPLE & sent.keys() if type(sent[key]) in (str, int))
        kept["attributes"] |= {key: privacy.person(str(sent[key])) for key in people}
    for name in holder.keys() & _HOLDERS:
        kept[name] = _redact(holder[name], privacy, None)
    for name in holder.keys() & {"events", "links"}:
        kept[name] = [_redact(item, privacy, hook) for item in holder[name]]
    return kept
