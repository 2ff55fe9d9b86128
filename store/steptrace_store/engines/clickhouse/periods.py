"""How far back a query looks, so that older history need not be read."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import operators

from steptrace_store.schema.tables import steps, tasks

_TIMES = {tasks.c.started_at, tasks.c.last_event_at, steps.c.started_at}


def active_since(condition: sa.ColumnElement[Any] | None) -> datetime | None:
    """A time at or before the last event of every task that meets the condition, if it has one."""
    match condition:
        case sa.Grouping(element=sa.ColumnElement() as inner):
            return active_since(inner)
        case sa.BooleanClauseList(operator=operators.and_, clauses=clauses):
            return max(filter(None, map(active_since, clauses)), default=None)
        case sa.BooleanClauseList(operator=operators.or_, clauses=clauses):
            return earliest(list(map(active_since, clauses)))
        case sa.BinaryExpression(operator=operators.ge, right=sa.BindParameter(value=moment)):
            return moment if condition.left in _TIMES else None
    return None


def earliest(moments: list[datetime | None]) -> datetime | None:
    """``None`` stands for all of history."""
    known = [moment for moment in moments if moment]
    return min(known) if known and len(known) == len(moments) else None
