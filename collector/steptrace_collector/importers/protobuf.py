"""OTLP protobuf files: requests back to back, bare or each after its four-byte length."""

from collections.abc import Iterator
from typing import IO

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.records import Decoded
from steptrace_collector.events.decode import Unreadable
from steptrace_collector.importers.items import Item
from steptrace_collector.limits import MAX_REQUEST_BYTES
from steptrace_collector.otlp.decode import Signal, decode_protobuf

_FIRST_FIELD = b"\n"


def is_protobuf(head: bytes) -> bool:
    """The first field's tag is a newline, and the second's is 0x12, which text never holds."""
    bare = head[:1] == _FIRST_FIELD and head[1:2] != b"\0"
    framed = head[:1] < b"\x05" and head[4:5] == _FIRST_FIELD
    return (bare or framed) and b"\x12" in head


def protobuf_items(stream: IO[bytes]) -> Iterator[Item]:
    """A request is only a list of resources, so it can be read one resource at a time."""
    index = 0
    while prefix := stream.read(1):
        index += 1
        if prefix == _FIRST_FIELD:
            length = 0
            for shift in range(0, 35, 7):
                prefix += stream.read(1)
                length |= (prefix[-1] & 0x7F) << shift
                if prefix[-1] < 0x80:
                    break
        else:
            prefix, length = b"", int.from_bytes(prefix + stream.read(3))
        body = stream.read(length) if length <= MAX_REQUEST_BYTES else b""
        if len(body) < length:
            cause = (
                f"the protobuf is cut short, damaged, or has a part over"
                f" {MAX_REQUEST_BYTES // 2**20} MiB; the rest of the file was not read"
            )
            yield Item(Unreadable(cause), 0, index=index)
            return
        yield Item(_decode(prefix + body), length, index=index)


def _decode(request: bytes) -> Decoded | Unreadable:
    """Nothing in a request says which signal it holds, but only one reading gives valid ids."""
    signals: tuple[Signal, ...] = ("traces", "logs")
    readings = []
    for signal in signals:
        try:
            readings.append(decode_protobuf(signal, request))
        except BadInputError:
            continue
        if readings[-1].records:
            return readings[-1]
    return (
        readings[0] if readings else Unreadable("the protobuf holds neither OTLP traces nor logs")
    )
