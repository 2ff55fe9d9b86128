"""One score, to a source record."""

import math
from typing import Any

from steptrace_analysis.contract.records import Record
from steptrace_analysis.jsontext import as_text
from steptrace_collector.events.errors import FieldError, quoted
from steptrace_collector.events.fields import READERS
from steptrace_collector.events.identity import content_id
from steptrace_collector.events.notation import Notation
from steptrace_collector.events.spellings import snake_case
from steptrace_collector.limits import MAX_FIELD_BYTES

_ALIASES = {
    "run_id": "task_id",
    "trace_id": "task_id",
    "ts": "created_at",
    "timestamp": "created_at",
}
_REQUIRED = ("task_id", "name", "value")


def score_record(sent: dict[str, Any], notation: Notation) -> Record:
    """Read a score of clean JSON values. Raises ``FieldError``."""
    given = {snake_case(key): value for key, value in sent.items() if value not in (None, "")}
    for alias, name in _ALIASES.items():
        if alias in given:
            given.setdefault(name, given[alias])
    for name in _REQUIRED:
        if name not in given:
            raise FieldError(f"{name} is missing: a score needs task_id, name and value")
    is_verdict = as_text(given["name"]).strip().lower() == "success"
    readers = {
        **dict.fromkeys(["task_id", "name", "score_id", "step_id"], READERS["task_id"]),
        "value": READERS["success"] if is_verdict else _value,
        "created_at": READERS["started_at"],
        "comment": _text,
        "cause": _text,
        "source": _text,
        "withdrawn": READERS["success"],
    }
    score: dict[str, Any] = {}
    for name, read in readers.items():
        if name in given:
            try:
                score[name] = read(given[name], notation)
            except FieldError as error:
                raise FieldError(f"{name} is {quoted(given[name])}: {error}") from None
    if is_verdict:
        score["name"] = "success"
    if not score.get("withdrawn"):
        score.pop("withdrawn", None)
    elif "score_id" not in score:
        raise FieldError("score_id is missing: to withdraw a score, give the id that it has")
    if "score_id" not in score:
        score["score_id"] = content_id(score)
    return Record("score", score["task_id"], score["score_id"], score)


def _value(value: Any, notation: Notation) -> bool | float | str:
    if isinstance(value, bool):
        return value
    if isinstance(value, int | float) and abs(value) < 1e300 and math.isfinite(value):
        return float(value)
    if isinstance(value, str) and value not in ("NaN", "Infinity", "-Infinity"):
        return _text(value, notation)
    raise FieldError("send true, false, a finite number or a label")


def _text(value: Any, _: Notation) -> str:
    text = as_text(value)
    if len(text.encode()) > MAX_FIELD_BYTES:
        raise FieldError(f"send at most {MAX_FIELD_BYTES // 2**20} MiB of text")
    return text
