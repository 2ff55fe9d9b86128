"""The failed tasks that a review explains."""

from typing import Any

import sqlalchemy as sa

from steptrace_analysis.contract.search import Search
from steptrace_store.engines.protocol import Engine
from steptrace_store.queries.conditions import current, selected
from steptrace_store.schema.tables import tasks


def sample(
    engine: Engine, search: Search, limit: int, most_steps: int
) -> tuple[list[dict[str, Any]], int]:
    """Some failed tasks, in an order that is random but fixed, and how many failed in all."""
    failed = selected(search) & current("success", search.now).is_not_distinct_from(False)
    counting = sa.select(sa.func.count().label("tasks")).select_from(tasks).where(failed)
    if not (total := engine.query(counting)[0]["tasks"]):
        return [], 0
    outcome = current("outcome", search.now).label("current_outcome")
    statement = sa.select(tasks.c.task_id, tasks.c.case_id, tasks.c.step_count, outcome)
    statement = statement.where(failed, tasks.c.step_count <= most_steps)
    return engine.query(statement.order_by(tasks.c.sample_key, tasks.c.task_id).limit(limit)), total


def state(engine: Engine) -> tuple[Any, ...]:
    """A value that changes when any task is added, changed or deleted."""
    # Writers on ClickHouse finish out of order, so the newest revision alone would not do.
    revisions = sa.func.sum(tasks.c.revision).label("revisions")
    (row,) = engine.query(sa.select(sa.func.count().label("tasks"), revisions))
    return row["tasks"], row["revisions"]
