"""Evaluation results, in GenAI events or OpenInference attributes, as scores."""

import hashlib
from collections.abc import Iterator
from typing import Any

from steptrace.hashing import canonical_json
from steptrace.times import iso_from_ns
from steptrace_analysis.contract.records import Record
from steptrace_analysis.contract.task import Score
from steptrace_analysis.jsontext import as_text
from steptrace_collector.conventions.flattened import read_list
from steptrace_collector.conventions.genai_events import event_fields, event_name

RESULT_EVENT = "gen_ai.evaluation.result"

_LISTS = [
    (f"{scope}{noun}s.", f"{noun}.", not scope)
    for scope in ("", "trace.", "session.")
    for noun in ("evaluation", "annotation")
]
FIRST_KEYS = frozenset(f"{prefix}0.{item}name" for prefix, item, _ in _LISTS)
"""A span with OpenInference evaluations has one of these attributes."""


def from_event(event: dict[str, Any], task_id: str, step_id: str | None) -> Iterator[Score]:
    if event_name(event) != RESULT_EVENT:
        return
    fields = {key.removeprefix("gen_ai.evaluation."): v for key, v in event_fields(event).items()}
    fields |= {"score": fields.get("score.value"), "label": fields.get("score.label")}
    yield from _score(fields, task_id, step_id, event.get("time") or event.get("observed_time"))


def from_attributes(body: dict[str, Any], task_id: str, step_id: str) -> Iterator[Score]:
    """A score given afterwards comes on a span of its own, with one link to what it judges."""
    links = body.get("links", [])
    if len(links) == 1 and "trace_id" in links[0]:
        task_id, step_id = links[0]["trace_id"], links[0].get("span_id", "")
    for prefix, item, of_span in _LISTS:
        for flat in read_list(body["attributes"], prefix):
            fields = {key.removeprefix(item): value for key, value in flat.items()}
            yield from _score(fields, task_id, step_id if of_span else None, body.get("end"))


def scores_for_other_traces(span: Record) -> Iterator[Record]:
    """A span is assembled with its own trace, so what it says of another needs its own record."""
    if not FIRST_KEYS.isdisjoint(span.body.get("attributes", ())):
        for score in from_attributes(span.body, span.stream, span.key):
            if score["task_id"] != span.stream:
                yield Record("score", score["task_id"], score["score_id"], dict(score))


def _score(
    fields: dict[str, Any], task_id: str, step_id: str | None, time_ns: int | None
) -> Iterator[Score]:
    name, number, label = fields.get("name"), fields.get("score"), fields.get("label")
    value = number if isinstance(number, int | float) else label
    if not (name and isinstance(name, str) and isinstance(value, int | float | str)):
        return
    identity = canonical_json([step_id, time_ns, fields]).encode()
    score: Score = {
        "task_id": task_id,
        "name": name,
        "value": float(value) if type(value) is int else value,
        "score_id": hashlib.sha256(identity).hexdigest()[:24],
        "source": as_text(fields.get("annotator_kind") or "otlp").lower(),
    }
    remarks = [label if label != value else None, fields.get("explanation")]
    if comment := ": ".join(as_text(remark) for remark in remarks if remark):
        score["comment"] = comment
    if step_id:
        score["step_id"] = step_id
    if time_ns:
        score["created_at"] = iso_from_ns(time_ns)
    yield score
