"""OTLP protobuf, written as bytes. Message objects would take minutes for a million spans."""

import struct
from collections.abc import Iterable
from functools import cache, lru_cache

_INTERNAL, _CLIENT, _OK = b"\x30\x01", b"\x30\x03", b"\x7a\x02\x18\x01"
_TIMES = struct.Struct("<BQBQ")


def attributes(values: dict[str, bytes | int], number: int = 9) -> bytes:
    """``number`` is the field that holds them: 9 in a span."""
    encoded = b""
    for key, value in values.items():
        if type(value) is bytes:
            encoded += _before_text(number, key, len(value)) + value
        else:
            encoded += _number(number, key, value)
    return encoded


def span(
    ids: tuple[bytes, bytes, bytes],
    name: bytes,
    times_ns: tuple[int, int],
    content: bytes,
    error: tuple[bytes, bytes] | None = None,
) -> bytes:
    """``ids`` are the trace's, the span's and its parent's; ``error`` is a type and a message."""
    status = _OK
    if error:
        kind, message = error
        status = _field(15, _field(2, message) + b"\x18\x02")
        content += attributes({"error.type": kind}) + _field(
            11,
            struct.pack("<BQ", 0x09, times_ns[1])
            + _field(2, b"exception")
            + attributes({"exception.type": kind, "exception.message": message}, 3),
        )
    kind = _CLIENT if name.startswith(b"chat") else _INTERNAL
    parent = b"\x22\x08" + ids[2] if ids[2] else b""
    start = b"\x0a\x10%s\x12\x08%s%s\x2a%c%s%s" % (*ids[:2], parent, len(name), name, kind)
    return _field(2, start + _TIMES.pack(0x39, times_ns[0], 0x41, times_ns[1]) + content + status)


def request(spans: Iterable[bytes]) -> bytes:
    """An ``ExportTraceServiceRequest`` with one resource and one scope."""
    resource = _field(1, attributes({"service.name": b"benchmark"}, 1))
    scope = _field(1, _field(1, b"benchmark"))
    return _field(1, resource + _field(2, scope + b"".join(spans)))


def _field(number: int, content: bytes) -> bytes:
    return _head(number, len(content)) + content


@cache
def _head(number: int, size: int) -> bytes:
    return _varint(number << 3 | 2) + _varint(size)


@cache
def _before_text(number: int, key: str, size: int) -> bytes:
    whole = _field(number, _field(1, key.encode()) + _field(2, _field(1, bytes(size))))
    return whole[: len(whole) - size]


@lru_cache(maxsize=None, typed=True)
def _number(number: int, key: str, value: int) -> bytes:
    tag = b"\x10" if isinstance(value, bool) else b"\x18"
    return _field(number, _field(1, key.encode()) + _field(2, tag + _varint(value)))


def _varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
