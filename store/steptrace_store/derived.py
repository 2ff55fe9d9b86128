"""Replace the derived rows of some tasks."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from steptrace_analysis.service import Problem
from steptrace_analysis.settings import Settings
from steptrace_analysis.task import Task
from steptrace_store import tables
from steptrace_store.arrow import to_arrow
from steptrace_store.engine import Append, Change, Engine, Remove
from steptrace_store.functions import one_of
from steptrace_store.rows import Row, rows_of


class SetAside(NamedTuple):
    stream: str
    key: str
    reason: str
    received_at: str | None


@dataclass
class Assembled:
    """All that comes of a group of linked streams."""

    ids: Collection[str]
    """Every task id and trace id in the group. Any of them may have been a task before."""
    revision: int
    tasks: list[Task] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)


def replacements(engine: Engine, groups: Sequence[Assembled], settings: Settings) -> list[Change]:
    """The changes that put these tasks in place of whatever their ids stood for."""
    ids = {name for group in groups for name in group.ids}
    rows: defaultdict[sa.Table, list[Row]] = defaultdict(list)
    for group in groups:
        rows[tables.problems] += [problem._asdict() for problem in group.set_aside]
        for task in group.tasks:
            for table, new in rows_of(task, group.revision, settings):
                rows[table] += new
    return [
        *removals(engine, ids),
        *(Append(table, to_arrow(table, new)) for table, new in rows.items() if new),
    ]


def set_aside(engine: Engine, limit: int = 50) -> list[Problem]:
    """By stream and reason, the latest first."""
    problems = tables.problems.c
    last_at = sa.func.max(problems.received_at).label("last_at")
    statement = sa.select(
        problems.stream.label("source"), problems.reason, sa.func.count().label("count"), last_at
    ).group_by(problems.stream, problems.reason)
    rows = engine.query(statement.order_by(last_at.desc()).limit(limit))
    return [
        Problem(source=r["source"], reason=r["reason"], count=r["count"], last_at=r["last_at"])
        for r in rows
    ]


def removals(engine: Engine, ids: Collection[str]) -> list[Change]:
    tasks = tables.tasks.c
    statement = sa.select(tasks.task_id, tasks.revision).where(one_of(tasks.task_id, ids))
    old = engine.query(statement, patient=True)
    task_ids, revisions = {row["task_id"] for row in old}, {row["revision"] for row in old}
    return [
        Remove(tables.problems, one_of(tables.problems.c.stream, ids)),
        *(
            Remove(table, one_of(table.c.revision, revisions) & one_of(table.c.task_id, task_ids))
            for table in (tables.PER_TASK_TABLES if old else ())
        ),
    ]
