"""Source records on their way out, a part at a time so that memory stays bounded."""

from collections.abc import Iterator

import sqlalchemy as sa

from steptrace_analysis.contract.records import Record
from steptrace_analysis.contract.search import Search
from steptrace_store.engines.protocol import Engine
from steptrace_store.queries.conditions import selected
from steptrace_store.records import sources
from steptrace_store.schema.tables import tasks

_RECORDS_AT_ONCE = 5000


def all_records(engine: Engine) -> Iterator[Record]:
    """Everything that was stored when the first record is asked for, newest first."""
    below = sources.newest_batch(engine) + 1
    while batches := engine.batches_below(below, _RECORDS_AT_ONCE):
        yield from sources.read_batches(engine, batches)
        below = batches[-1]


def selected_records(engine: Engine, search: Search) -> Iterator[Record]:
    """Tasks that share a trace with spans go out together, since the spans bear on all of them."""
    sent: set[str] = set()
    for ids in selected_ids(engine, search):
        arrived = [a for a in sources.related_arrivals(engine, ids) if a.stream not in sent]
        sent.update(arrival.stream for arrival in arrived)
        yield from sources.read_records(engine, arrived)


def selected_ids(engine: Engine, search: Search) -> Iterator[set[str]]:
    """In groups that lie close together on disk, and are small enough to assemble at once."""
    statement = sa.select(tasks.c.task_id, tasks.c.step_count).where(selected(search))
    ids, size = set(), 0
    for row in engine.query(statement.order_by(tasks.c.revision)):
        ids.add(row["task_id"])
        if (size := size + row["step_count"] + 1) >= _RECORDS_AT_ONCE:
            yield ids
            ids, size = set(), 0
    if ids:
        yield ids
