"""Delta encoding: text that a record repeats from an earlier one of its stream is stored once.

An agent sends its whole chat history with every model call, so whole bodies would grow with the
square of a task's length. A delta has a ``GAP`` in place of each repeated run, and its ``repeats``
column holds the JSON ``[first, batch, place, [[start, end], ...]]``: for each gap, those bytes of
the whole body of the record at that batch and place. That base may be a delta too, in a chain that
begins in the batch ``first``.
"""

import re
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from steptrace_analysis.contract.records import Record
from steptrace_analysis.jsontext import dumps, loads

GAP = b"\x1e"
"""JSON text never holds this character bare."""

_MIN_BODY_BYTES = 3000
_MIN_RUN_BYTES = 256
_ANCHOR_BYTES = 48
_MARGIN_BYTES = 128
"""Left at both ends of a run, so that a search finds text that is partly new."""
_NEAR_BYTES = 4096
_FAR_SEARCHES = 64
"""How many searches of the whole base are allowed at the start, and again along the body."""
_PIECE_BYTES = 512
_BREAK = re.compile(rb'"|\\n')
_BASES_KEPT, _BASES_TRIED = 8, 4
"""Several agents may take turns in one trace, each with its own history."""
_MEMORY_BYTES = 64 * 2**20

Address = tuple[int, int]
Run = tuple[int, int]


class Delta(NamedTuple):
    first: int
    batch: int
    place: int
    runs: Sequence[Run]

    @property
    def base(self) -> Address:
        return self.batch, self.place


class _Base(NamedTuple):
    first: int
    batch: int
    place: int
    body: bytes
    name: object
    is_delta: bool


def read_delta(repeats: str) -> Delta:
    return Delta(*loads(repeats))


def restored(body: bytes, delta: Delta, base: bytes) -> bytes:
    *before, last = body.split(GAP)
    filled = (text + base[start:end] for text, (start, end) in zip(before, delta.runs, strict=True))
    return b"".join([*filled, last])


class Encoder:
    """Remembers the latest long bodies. Call ``forget`` when any of them may not be on disk."""

    def __init__(self) -> None:
        self._bases: OrderedDict[tuple[str, str], list[_Base]] = OrderedDict()
        self._size = 0

    def forget(self) -> None:
        self._bases.clear()
        self._size = 0

    def encode(
        self, record: Record, body: bytes, batch: int, place: int
    ) -> tuple[bytes, int | None, bytes | None]:
        """The ``body``, ``place`` and ``repeats`` to store."""
        if len(body) < _MIN_BODY_BYTES:
            return body, None, None
        name = record.body.get("name")
        bases = self._bases.setdefault((record.stream, record.kind), [])
        self._bases.move_to_end((record.stream, record.kind))
        likeliest = sorted(bases, key=lambda base: (base.name != name, not base.is_delta))
        base, runs = _best(body, likeliest[:_BASES_TRIED])
        # The new body extends the base, so it replaces it.
        if base and 2 * _length(runs) > len(base.body):
            self._drop(bases, base)
        elif len(bases) == _BASES_KEPT:
            self._drop(bases, _least_use(bases))
        bases.insert(0, _Base(base.first if base else batch, batch, place, body, name, bool(base)))
        self._size += len(body)
        while self._size > _MEMORY_BYTES:
            self._size -= sum(len(old.body) for old in self._bases.popitem(last=False)[1])
        if base is None:
            return body, place, None
        edges = [0, *(edge for at, start, end in runs for edge in (at, at + end - start)), None]
        kept = GAP.join(body[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
        delta = Delta(base.first, base.batch, base.place, [(start, end) for _, start, end in runs])
        return kept, place, dumps(delta)

    def _drop(self, bases: list[_Base], base: _Base) -> None:
        bases.remove(base)
        self._size -= len(base.body)


def _least_use(bases: list[_Base]) -> _Base:
    """A burst of long tool results must not push out the history."""
    names = [base.name for base in bases]
    return max(reversed(bases), key=lambda base: (not base.is_delta, names.count(base.name)))


_Shared = tuple[int, int, int]
"""Where a run starts in the new body, and its start and end in the base."""


def _best(body: bytes, bases: list[_Base]) -> tuple[_Base | None, list[_Shared]]:
    best: tuple[_Base | None, list[_Shared]] = None, []
    for base in bases:
        runs = list(_shared_runs(body, base.body))
        if _length(runs) > _length(best[1]):
            best = base, runs
        if _length(runs) > len(body) - _MIN_BODY_BYTES / 2:
            break
    return best


def _length(runs: list[_Shared]) -> int:
    return sum(end - start for _, start, end in runs)


def _shared_runs(body: bytes, base: bytes) -> Iterator[_Shared]:
    """Looks a little of the body up in the base, and widens what it finds.

    After each miss it takes a longer stride, which bounds the work on text that is all new. Text
    that differs in thousands of places misses as often, so searches of the whole base are rationed.
    """
    done = at = resume = far = 0
    stride = _ANCHOR_BYTES
    while at + _ANCHOR_BYTES <= len(body):
        anchor = body[at : at + _ANCHOR_BYTES]
        found = base.find(anchor, resume, resume + _NEAR_BYTES)
        if found < 0 and far < _FAR_SEARCHES * (1 + at / len(body)):
            far += 1
            if (found := base.find(anchor, resume + _NEAR_BYTES - _ANCHOR_BYTES)) < 0:
                found = base.find(anchor, 0, resume + _ANCHOR_BYTES)
        if found >= 0:
            start = at - _alike(body, at, base, found, -min(at - done, found))
            end = at + _alike(body, at, base, found, min(len(body) - at, len(base) - found))
            low, high = _between_breaks(body, start + _MARGIN_BYTES, end - _MARGIN_BYTES)
            if high - low >= _MIN_RUN_BYTES:
                yield low, low + found - at, high + found - at
                done, resume, at, stride = end, end + found - at, end, _ANCHOR_BYTES
                continue
            at = max(at, end - _ANCHOR_BYTES)
        at += stride
        stride += stride // 2


def _alike(one: bytes, at: int, other: bytes, other_at: int, limit: int) -> int:
    """How many bytes from these places are equal. A ``limit`` below 0 counts backwards."""
    for count in range(0, abs(limit), _PIECE_BYTES):
        size = min(_PIECE_BYTES, abs(limit) - count)
        offset = count if limit > 0 else -count - size
        piece = one[at + offset : at + offset + size]
        if not other.startswith(piece, start := other_at + offset):
            # Read as numbers, the highest bit that differs is in the nearest byte that does.
            order: Literal["big", "little"] = "big" if limit > 0 else "little"
            bits = int.from_bytes(piece, order) ^ int.from_bytes(other[start : start + size], order)
            return count + size - (bits.bit_length() + 7) // 8
    return abs(limit)


def _between_breaks(body: bytes, start: int, end: int) -> Run:
    """Narrow a run to quotes and line breaks, so that no cut falls inside a line of prose."""
    first = _BREAK.search(body, start, end) if start < end else None
    if not first:
        return start, start
    quote = body.rfind(b'"', start, end)
    return first.start(), max(quote, body.rfind(b"\\n", max(quote, start), end))
