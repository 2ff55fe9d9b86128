"""Source records as they are stored, and the decoding of deltas into whole records."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from steptrace_analysis.contract.records import Record, RecordKind
from steptrace_analysis.jsontext import loads
from steptrace_store.engines.protocol import Append, Change, Engine, Remove
from steptrace_store.records.deltas import Address, read_delta, restored
from steptrace_store.schema.arrow import times_as_text, to_arrow
from steptrace_store.schema.functions import one_of
from steptrace_store.schema.tables import records


class Stored(NamedTuple):
    batch: int
    place: int | None
    stream: str
    key: str
    kind: RecordKind
    link: str | None
    received_at: str
    body: bytes
    repeats: str | None


def fetch(engine: Engine, condition: sa.ColumnElement[bool]) -> pa.Table:
    return engine.fetch(sa.select(*(records.c[name] for name in Stored._fields)).where(condition))


def rows_in(fetched: pa.Table) -> list[Stored]:
    columns = dict(zip(Stored._fields, fetched.columns, strict=True))
    columns["received_at"] = times_as_text(columns["received_at"])
    columns["body"] = pc.cast(columns["body"], pa.large_binary())
    return list(map(Stored._make, zip(*(c.to_pylist() for c in columns.values()), strict=True)))


def read(engine: Engine, condition: sa.ColumnElement[bool]) -> list[Record]:
    rows = rows_in(fetch(engine, condition))
    return whole_records(rows, _missing_bases(engine, rows))


def whole_records(rows: Sequence[Stored], others: Sequence[Stored] = ()) -> list[Record]:
    """The base of each delta must be in ``rows`` or ``others``, as it is for whole streams."""
    return [
        Record(row.kind, row.stream, row.key, loads(body), row.link, row.received_at)
        for row, body in zip(rows, whole_bodies(rows, others), strict=True)
    ]


def whole_bodies(rows: Sequence[Stored], others: Sequence[Stored] = ()) -> list[bytes]:
    if not any(row.repeats for row in rows):
        return [row.body for row in rows]
    whole: dict[tuple[int, int | None], bytes] = {}
    spare = {(row.batch, row.place) for row in others} - {(row.batch, row.place) for row in rows}
    long = sorted((row for row in (*rows, *others) if row.place is not None), key=lambda r: r[:2])
    deltas = [read_delta(row.repeats) if row.repeats else None for row in long]
    last_use = {delta.base: n for n, delta in enumerate(deltas) if delta}
    for n, (row, delta) in enumerate(zip(long, deltas, strict=True)):
        whole[row.batch, row.place] = (
            restored(row.body, delta, whole[delta.base]) if delta else row.body
        )
        if delta and delta.base in spare and last_use[delta.base] == n:
            del whole[delta.base]  # Keeping a whole chain would take quadratic memory.
    return [row.body if row.place is None else whole[row.batch, row.place] for row in rows]


def borrowed_text(rows: Sequence[Stored], owners: Sequence[Collection[str]]) -> Iterator[str]:
    """For each set of keys, the text that its records repeat from records outside it."""
    bodies = whole_bodies(rows)
    long = {(row.batch, row.place): (row.key, body) for row, body in zip(rows, bodies, strict=True)}
    deltas: dict[str, list[str]] = {}
    for row in rows:
        if row.repeats:
            deltas.setdefault(row.key, []).append(row.repeats)
    for keys in owners:
        runs = set()
        for delta in (read_delta(repeats) for key in keys for repeats in deltas.get(key, ())):
            key, body = long[delta.base]
            if key not in keys:
                runs |= {body[start:end] for start, end in delta.runs}
        yield b"\n".join(sorted(runs)).decode()


def removal(
    engine: Engine, streams: sa.ColumnElement[bool], which: sa.ColumnElement[bool]
) -> list[Change]:
    """Remove some records of these streams. Deltas based on them are stored whole instead."""
    long = sa.select(records.c.batch, records.c.place).where(records.c.place.is_not(None))
    gone = {tuple(row.values()) for row in engine.query(long.where(streams & which), patient=True)}
    delta = rows_in(fetch(engine, streams & ~which & (records.c.repeats != ""))) if gone else []
    orphans = [row for row in delta if read_delta(row.repeats or "").base in gone]
    if not orphans:
        return [Remove(records, streams & which)]
    bodies = whole_bodies(orphans, _missing_bases(engine, orphans))
    whole = [
        row._replace(body=body, repeats=None)._asdict()
        for row, body in zip(orphans, bodies, strict=True)
    ]
    return [
        Remove(
            records, streams & (which | one_of(records.c.repeats, {r.repeats for r in orphans}))
        ),
        Append(records, to_arrow(records, whole)),
    ]


def _missing_bases(engine: Engine, rows: Sequence[Stored]) -> list[Stored]:
    """The bases of these deltas, and the bases of those bases."""
    here = {(row.batch, row.place) for row in rows}
    deltas = [read_delta(row.repeats) for row in rows if row.repeats]
    if not (deltas := [delta for delta in deltas if delta.base not in here]):
        return []
    own = one_of(records.c.stream, {row.stream for row in rows if row.repeats})
    period = records.c.batch.between(min(c.first for c in deltas), max(c.batch for c in deltas))
    statement = sa.select(records.c.batch, records.c.place, records.c.repeats)
    chained = engine.query(statement.where(own & period & (records.c.repeats != "")), patient=True)
    bases = {(row["batch"], row["place"]): read_delta(row["repeats"]).base for row in chained}
    wanted: set[Address] = set()
    for delta in deltas:
        base: Address | None = delta.base
        while base and base not in wanted:
            wanted.add(base)
            base = bases.get(base)
    batches, places = map(set, zip(*wanted, strict=True))
    near = own & one_of(records.c.batch, batches) & one_of(records.c.place, places)
    return [
        row for row in rows_in(fetch(engine, near)) if row[:2] in wanted and row[:2] not in here
    ]
