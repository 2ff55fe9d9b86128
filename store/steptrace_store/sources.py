"""Source records: appending them, finding those that belong together, and reading them back."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from steptrace_analysis.jsontext import dumps, loads
from steptrace_analysis.records import Record
from steptrace_store.arrow import to_arrow
from steptrace_store.engine import Append, Change, Engine, Remove
from steptrace_store.functions import one_of, total
from steptrace_store.tables import arrivals, pending, records


class Arrival(NamedTuple):
    """Some records of one stream in one batch."""

    batch: int
    stream: str
    link: str | None
    is_trace: bool
    records: int


class Batch(NamedTuple):
    batch: int
    records: int
    size_bytes: int


def appending(batch: int, new: Sequence[Record]) -> list[Change]:
    """Store records, each with its ``received_at``, and mark them pending in the same write."""
    bodies = [dumps(record.body) for record in new]
    rows = [
        {
            "batch": batch,
            "stream": record.stream,
            "key": record.key,
            "kind": record.kind,
            "link": record.link,
            "received_at": record.received_at,
            "body": body,
        }
        for record, body in zip(new, bodies, strict=True)
    ]
    streams = Counter((r.stream, r.link, r.kind in ("span", "log")) for r in new)
    arrived = [Arrival(batch, *stream, count)._asdict() for stream, count in streams.items()]
    mark = Batch(batch, len(new), sum(map(len, bodies)))
    return [
        Append(records, to_arrow(records, rows)),
        Append(arrivals, to_arrow(arrivals, arrived)),
        Append(pending, to_arrow(pending, [mark._asdict()])),
    ]


def newest_batch(engine: Engine) -> int:
    (row,) = _query(engine, sa.select(sa.func.max(arrivals.c.batch).label("batch")))
    return int(row["batch"] or 0)


def pending_batches(engine: Engine) -> list[Batch]:
    """Oldest first."""
    return [Batch(**row) for row in _query(engine, sa.select(pending).order_by(pending.c.batch))]


def mark_done(batches: Collection[int]) -> Change:
    return Remove(pending, one_of(pending.c.batch, batches))


def batches_below(engine: Engine, below: int, records: int) -> list[int]:
    """The next batches, newest first: as many as hold about this many records."""
    size = total(arrivals.c.records).label("records")
    statement = sa.select(arrivals.c.batch, size).where(arrivals.c.batch < below)
    statement = statement.group_by(arrivals.c.batch).order_by(arrivals.c.batch.desc())
    batches = []
    for row in _query(engine, statement.limit(records)):
        batches.append(row["batch"])
        if (records := records - row["records"]) <= 0:
            break
    return batches


def streams_in(engine: Engine, batches: Collection[int]) -> set[str]:
    statement = sa.select(arrivals.c.stream).where(one_of(arrivals.c.batch, batches)).distinct()
    return {row["stream"] for row in _query(engine, statement)}


def related_arrivals(engine: Engine, ids: Iterable[str]) -> list[Arrival]:
    """All arrivals that can bear on the tasks of these task ids and trace ids.

    Links are followed both ways, to the end. The exception is a trace that has no records: the
    thousand SDK tasks that one batch job runs under its own trace stay independent.
    """
    found: set[Arrival] = set()
    asked: set[str] = set()
    wanted = set(ids)
    while fresh := wanted - asked:
        asked |= fresh
        condition = one_of(arrivals.c.stream, fresh) | one_of(arrivals.c.link, fresh)
        rows = [Arrival(**row) for row in _query(engine, sa.select(arrivals).where(condition))]
        with_records = {row.stream for row in rows if row.stream in fresh}
        for row in rows:
            if row.stream in fresh or row.is_trace or row.link in with_records:
                found.add(row)
                wanted.update(filter(None, (row.stream, row.link)))
    return list(found)


def newest_by_stream(arrived: Iterable[Arrival]) -> dict[str, int]:
    return {arrival.stream: arrival.batch for arrival in sorted(arrived, key=lambda a: a.batch)}


def read_records(
    engine: Engine, arrived: Sequence[Arrival], keys: Collection[str] | None = None
) -> list[Record]:
    """The records of these arrivals, repeats included; only those with these keys, if given."""
    condition = one_of(records.c.stream, {arrival.stream for arrival in arrived})
    if keys is not None:
        condition &= one_of(records.c.key, keys)
    return _read(engine, condition & one_of(records.c.batch, {a.batch for a in arrived}))


def read_batches(engine: Engine, batches: Collection[int]) -> list[Record]:
    return _read(engine, one_of(records.c.batch, batches))


def count_records(engine: Engine) -> int:
    (row,) = _query(engine, sa.select(sa.func.count().label("n")).select_from(records))
    return int(row["n"])


def _read(engine: Engine, condition: sa.ColumnElement[bool]) -> list[Record]:
    columns = [column for column in records.c if column.name != "batch"]
    return [
        Record(r["kind"], r["stream"], r["key"], loads(r["body"]), r["link"], r["received_at"])
        for r in _query(engine, sa.select(*columns).where(condition))
    ]


def _query(engine: Engine, statement: sa.SelectBase) -> list[dict[str, Any]]:
    """Assembly rests on these queries, so they are never cut off."""
    return engine.query(statement, patient=True)
