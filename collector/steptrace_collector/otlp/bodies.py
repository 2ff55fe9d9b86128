"""How a span or a log record is stored: the ``body`` of its source record.

Databases and exports hold this format, so a key may be added but never renamed. Protobuf and JSON
give the same body. A key whose value is OTLP's default (zero or empty) is left out. The trace id
is the record's ``stream``, and a span's own id its ``key``. Ids are lower-case hex, and times are
nanoseconds since 1970.

Attribute values are plain JSON. Bytes are ``{"$bytes": base64}``, an empty value is null, and a
double that JSON cannot hold is ``"NaN"``, ``"Infinity"`` or ``"-Infinity"``.
"""

from typing import Any

from typing_extensions import TypedDict

STATUS_ERROR = 2
FLAG_REMOTE_KNOWN = 0x100
FLAG_REMOTE_PARENT = 0x200


class Source(TypedDict, total=False):
    """A resource or an instrumentation scope. The records of one request share the object."""

    name: str
    version: str
    attributes: dict[str, Any]
    dropped_attributes: int
    schema_url: str


class Event(TypedDict, total=False):
    name: str
    time: int
    attributes: dict[str, Any]
    dropped_attributes: int


class Link(TypedDict, total=False):
    trace_id: str
    span_id: str
    trace_state: str
    flags: int
    attributes: dict[str, Any]
    dropped_attributes: int


class _Signal(TypedDict, total=False):
    resource: Source
    scope: Source
    flags: int
    attributes: dict[str, Any]
    dropped_attributes: int
    truncated: dict[str, int]
    """The attributes that were cut, its events' included, each with its full size in bytes."""


class SpanBody(_Signal, total=False):
    name: str
    parent_id: str
    kind: int
    start: int
    end: int
    status: int
    status_message: str
    trace_state: str
    events: list[Event]
    links: list[Link]
    dropped_events: int
    dropped_links: int


class LogBody(_Signal, total=False):
    name: str
    """The event's name."""
    span_id: str
    time: int
    observed_time: int
    severity: int
    severity_text: str
    body: Any
