"""Whether a span failed, and with what. The conventions agree on this much."""

import re
from typing import Any

from steptrace_analysis.jsontext import as_text
from steptrace_collector.conventions.span import Span
from steptrace_collector.otlp.bodies import STATUS_ERROR

_CLASS_NAME = re.compile(r"([\w<>$]+\.)*_?[A-Z]\w*[a-z]\w*")
_LEADING_CODE = re.compile(
    r"\s*(?:\w*(?:Error|Exception): ?)?[\[('\"]?([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)\b", re.ASCII
)
_HTTP_CODE = re.compile(r"(?:Error code|status_code): ([45]\d\d)\b")
_EXCEPTION_KEYS = ("exception.type", "exception.message")


def read_failure(span: Span, status: int, status_message: str) -> None:
    attributes = span.attributes
    exception = _last_exception(span)
    stated = attributes.get("error.type")
    # An exception event alone may be one that the code caught and dealt with.
    escaped = not status and str(exception.get("exception.escaped")).lower() == "true"
    if not (status == STATUS_ERROR or stated or escaped):
        if status_message:
            attributes["otel.status_message"] = status_message
        return

    span.offer("error_type", exception.get("exception.type"))
    message = (
        exception.get("exception.message") or status_message or attributes.get("error.message")
    )
    if not message and "tool_result" in span.step:
        message = span.step["tool_result"]
    message = as_text(message or "")
    if status_message and status_message != message:
        attributes["otel.status_message"] = status_message
    span.offer("error_message", message)
    span.offer("error_code", error_code_in(message))
    if stated and stated != "_OTHER":
        span.offer("error_type" if _CLASS_NAME.fullmatch(str(stated)) else "error_code", stated)
    if "error_type" not in span.step and "error_code" not in span.step:
        span.offer("error_message", "The span has an error status, and no message.")


def error_code_in(message: str) -> str | None:
    """The ``UPPER_SNAKE`` word that a message starts with, or the HTTP status that it quotes."""
    found = _LEADING_CODE.match(message[:200]) or _HTTP_CODE.search(message[:200])
    return found[1] if found else None


def _last_exception(span: Span) -> dict[str, Any]:
    for holder in (*reversed(span.events), {"attributes": span.attributes}):
        attributes: dict[str, Any] = holder.get("attributes", {})
        if not attributes.keys().isdisjoint(_EXCEPTION_KEYS):
            return attributes
    return {}
