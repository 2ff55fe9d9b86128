"""Source records on their way out, a part at a time so that memory stays bounded."""

from collections.abc import Iterator

import sqlalchemy as sa

from steptrace_analysis.records import Record
from steptrace_analysis.search import Search
from steptrace_store import sources
from steptrace_store.conditions import selected
from steptrace_store.engine import Engine
from steptrace_store.tables import tasks

_RECORDS_AT_ONCE = 5000
_TASKS_AT_ONCE = 200


def all_records(engine: Engine) -> Iterator[Record]:
    """Everything that was stored when the first record is asked for, newest first."""
    below = sources.newest_batch(engine) + 1
    while batches := sources.batches_below(engine, below, _RECORDS_AT_ONCE):
        yield from sources.read_batches(engine, batches)
        below = batches[-1]


def selected_records(engine: Engine, search: Search) -> Iterator[Record]:
    """Tasks that share a trace with spans go out together, since the spans bear on all of them."""
    statement = sa.select(tasks.c.task_id).where(selected(search)).order_by(tasks.c.revision)
    ids = [row["task_id"] for row in engine.query(statement)]
    sent: set[str] = set()
    for start in range(0, len(ids), _TASKS_AT_ONCE):
        related = sources.related_arrivals(engine, ids[start : start + _TASKS_AT_ONCE])
        arrived = [arrival for arrival in related if arrival.stream not in sent]
        sent.update(arrival.stream for arrival in arrived)
        yield from sources.read_records(engine, arrived)
