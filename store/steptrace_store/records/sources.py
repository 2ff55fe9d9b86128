"""Source records: appending them, finding those that belong together, and reading them back."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from steptrace_analysis.contract.records import Record
from steptrace_analysis.jsontext import dumps
from steptrace_store.engines.protocol import Append, Arrival, Batch, Change, Engine
from steptrace_store.records import stored
from steptrace_store.records.deltas import Encoder
from steptrace_store.schema.arrow import to_arrow
from steptrace_store.schema.functions import one_of
from steptrace_store.schema.lookup import arrivals_naming, id_key
from steptrace_store.schema.tables import arrivals, pending, records


def appending(batch: int, new: Sequence[Record], encoder: Encoder | None = None) -> list[Change]:
    """Store records, each with its ``received_at``, and mark them pending in the same write."""
    rows, size_bytes = [], 0
    for n, record in enumerate(new):
        whole = dumps(record.body)
        size_bytes += len(whole)
        body, place, repeats = (
            encoder.encode(record, whole, batch, n) if encoder else (whole, None, None)
        )
        rows.append(
            {
                "batch": batch,
                "stream": record.stream,
                "key": record.key,
                "kind": record.kind,
                "link": record.link,
                "received_at": record.received_at,
                "body": body,
                "place": place,
                "repeats": repeats,
            }
        )
    streams = Counter((r.stream, r.link, r.kind in ("span", "log")) for r in new)
    arrived = [
        Arrival(batch, stream, link, is_trace, count)._asdict()
        | {"stream_key": id_key(stream), "link_key": id_key(link) if link else None}
        for (stream, link, is_trace), count in streams.items()
    ]
    return [
        Append(records, to_arrow(records, rows)),
        Append(arrivals, to_arrow(arrivals, arrived)),
        Append(pending, to_arrow(pending, [Batch(batch, len(new), size_bytes)._asdict()])),
    ]


def newest_batch(engine: Engine) -> int:
    return next(iter(engine.batches_below(2**63 - 1, 1)), 0)


def pending_again(arrived: Sequence[Arrival]) -> Change:
    marks = [Batch(batch, 1, 0)._asdict() for batch in set(newest_by_stream(arrived).values())]
    return Append(pending, to_arrow(pending, marks))


def ids_in(engine: Engine, batches: Collection[int]) -> set[str]:
    """The streams of these batches, and the tasks that their spans declare."""
    statement = sa.select(arrivals.c.stream, arrivals.c.link, arrivals.c.is_trace).distinct()
    rows = _query(engine, statement.where(one_of(arrivals.c.batch, batches)))
    return {r["stream"] for r in rows} | {r["link"] for r in rows if r["link"] and r["is_trace"]}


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
        statement = sa.select(*(arrivals.c[name] for name in Arrival._fields))
        rows = [Arrival(**row) for row in _query(engine, statement.where(arrivals_naming(fresh)))]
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
    condition = records_of(arrived)
    return stored.read(
        engine, condition if keys is None else condition & one_of(records.c.key, keys)
    )


def records_of(arrived: Sequence[Arrival]) -> sa.ColumnElement[bool]:
    streams, batches = {a.stream for a in arrived}, {a.batch for a in arrived}
    return one_of(records.c.stream, streams) & one_of(records.c.batch, batches)


def read_batches(engine: Engine, batches: Collection[int]) -> list[Record]:
    # The bases of deltas are read in a second query, and may be deleted in between.
    with engine.snapshot():
        return stored.read(engine, one_of(records.c.batch, batches))


def count_records(engine: Engine) -> int:
    (row,) = _query(engine, sa.select(sa.func.count().label("n")).select_from(records))
    return int(row["n"])


def _query(engine: Engine, statement: sa.SelectBase) -> list[dict[str, Any]]:
    """Assembly rests on these queries, so they are never cut off."""
    return engine.query(statement, patient=True)
