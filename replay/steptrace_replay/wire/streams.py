"""Events as bytes and back: server-sent events, and Amazon's event stream for Bedrock."""

import base64
import struct
import zlib
from collections.abc import Iterable

from steptrace_analysis.jsontext import dumps, loads
from steptrace_replay.wire.turn import Event

SSE, FRAMED = "text/event-stream", "application/vnd.amazon.eventstream"
_HEADERS = {
    b":event-type": b"chunk",
    b":content-type": b"application/json",
    b":message-type": b"event",
}
_STRING = 7
_PRELUDE_BYTES, _CHECKSUM_BYTES = 12, 4


def as_sse(events: Iterable[Event]) -> bytes:
    return b"".join(
        (f"event: {event['type']}\n".encode() if "type" in event else b"")
        + b"data: %s\n\n" % dumps(event)
        for event in events
    )


def as_frames(events: Iterable[Event]) -> bytes:
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", _STRING, len(value)) + value
        for name, value in _HEADERS.items()
    )
    frames = []
    for event in events:
        rest = headers + dumps({"bytes": base64.b64encode(dumps(event)).decode()})
        sizes = struct.pack(">II", _PRELUDE_BYTES + len(rest) + _CHECKSUM_BYTES, len(headers))
        frames.append(_checked(_checked(sizes) + rest))
    return b"".join(frames)


def _checked(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))


def events_in(body: bytes, content_type: str) -> list[Event] | None:
    """``None`` if the body is no stream."""
    if SSE in content_type:
        data = (line[5:].strip() for line in body.splitlines() if line.startswith(b"data:"))
        return [loads(text) for text in data if text.startswith(b"{")]
    if FRAMED not in content_type:
        return None
    events, start = [], 0
    while start + _PRELUDE_BYTES < len(body):
        size, headers = struct.unpack_from(">II", body, start)
        payload = body[start + _PRELUDE_BYTES + headers : start + size - _CHECKSUM_BYTES]
        events.append(loads(base64.b64decode(loads(payload)["bytes"])))
        start += size
    return events
