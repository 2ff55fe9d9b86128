"""A review's tables: tasks by outcome, finding, failure, path, tool and agent."""

from typing import Any, Literal, cast

import sqlalchemy as sa

from steptrace_analysis.contract.periods import Period, period_key
from steptrace_analysis.contract.search import Search
from steptrace_analysis.contract.task import TaskSummary
from steptrace_analysis.jsontext import loads
from steptrace_store.engines.protocol import Engine
from steptrace_store.queries.conditions import Column, Condition, current, selected
from steptrace_store.queries.listing import summaries
from steptrace_store.queries.review.scope import Scope
from steptrace_store.schema.functions import Lines, PeriodStart, count_if
from steptrace_store.schema.lookup import TASK_KEYS, own_steps
from steptrace_store.schema.tables import scores, steps, tasks

Row = dict[str, Any]


def outcomes(scope: Scope) -> list[Row]:
    return _by(scope, sa.true(), None, name=current("outcome", scope.search.now))


def finding_sets(scope: Scope) -> list[Row]:
    """``names`` has a line for each type of finding."""
    names = Lines(current("finding_types", scope.search.now))
    return _by(scope, scope.first_finding.is_not(None), None, names=names)


def failures(scope: Scope, limit: int) -> list[Row]:
    return _by(
        scope,
        ~scope.success,
        limit,
        outcome=current("outcome", scope.search.now),
        tool=sa.func.nullif(tasks.c.error_tool, ""),
        error_code=sa.func.nullif(tasks.c.error_code, ""),
        finding=scope.first_finding,
    )


def labels(scope: Scope, limit: int) -> list[Row]:
    """The tasks on each side by a score's ``name`` and text ``value``, the commonest first."""
    chosen = scope.tasks(task_id=tasks.c.task_id).subquery()
    given = (
        sa.select(scores.c.task_id, scores.c.name, scores.c.value)
        .where(scores.c.number.is_(None), scores.c.name != "success")
        .distinct()
        .subquery()
    )
    keys = given.c.name, given.c.value
    before, after = count_if(~chosen.c.is_after), count_if(chosen.c.is_after)
    statement = (
        sa.select(*keys, before.label("before"), after.label("after"))
        .join_from(given, chosen, given.c.task_id == chosen.c.task_id)
        .group_by(*keys)
        .order_by(after.desc(), before.desc(), *keys)
    )
    rows = scope.engine.query(statement.limit(limit))
    return [row | {"value": loads(row["value"])} for row in rows]


def paths(scope: Scope, limit: int) -> list[Row]:
    return _by(scope, sa.true(), limit, path=tasks.c.path)


def usage(scope: Scope, of: Literal["tool", "agent"], bucket: Period) -> list[Row]:
    """A ``Usage`` with ``name``, ``is_after`` and the period's ``key``, oldest first."""
    timezone = scope.search.timezone
    name = steps.c.tool_name if of == "tool" else steps.c.acting_agent
    chosen = scope.tasks(
        **TASK_KEYS,
        success=scope.success,
        started_at=tasks.c.started_at,
        period=PeriodStart(bucket, tasks.c.started_at, timezone),
        **{f"in_{kind}": counted for kind, counted in scope.successes.items()},
    ).subquery()
    is_first = steps.c.is_first_of_tool if of == "tool" else steps.c.is_first_of_agent
    first = sa.func.min(chosen.c.started_at).label("first")
    statement = (
        sa.select(
            name.label("name"),
            chosen.c.is_after,
            first,
            count_if(is_first).label("tasks"),
            count_if(is_first & chosen.c.success).label("succeeded"),
            count_if(is_first & chosen.c.success.is_not(None)).label("rated"),
            *(count_if(is_first & chosen.c[f"in_{kind}"]).label(kind) for kind in scope.successes),
            count_if(steps.c.is_counted).label("steps"),
            count_if(steps.c.is_tool_call).label("tool_calls"),
            count_if(steps.c.is_tool_call & steps.c.failed).label("tool_failures"),
        )
        .join_from(steps, chosen, own_steps(chosen))
        .where(name != "", steps.c.is_tool_call if of == "tool" else sa.true())
        .group_by(name, chosen.c.is_after, chosen.c.period)
    )
    rows = scope.engine.query(statement.order_by(first, name, chosen.c.is_after))
    return [row | {"key": period_key(row["first"], bucket, timezone)} for row in rows]


def sample(engine: Engine, search: Search, limit: int) -> list[TaskSummary]:
    """Ended tasks with no verdict, or only a judge's, in an order that is random but fixed."""
    unjudged = tasks.c.success_basis.is_distinct_from("judged") | tasks.c.judged_by.is_not(None)
    ended = current("outcome", search.now).not_in(["running", "awaiting_approval"])
    statement = summaries(search.now).where(selected(search), unjudged, ended)
    rows = engine.query(statement.order_by(tasks.c.sample_key, tasks.c.task_id).limit(limit))
    return cast("list[TaskSummary]", rows)


def _by(scope: Scope, where: Condition, limit: int | None, **keys: Column) -> list[Row]:
    """Tasks, rated tasks and successes on each side, the largest group first."""
    rows = scope.tasks(success=scope.success, **scope.successes, **keys).where(where).subquery()
    grouped = [rows.c[key] for key in keys]
    counts = [
        count_if(side & counted).label(name + suffix)
        for name, side in (("before", ~rows.c.is_after), ("after", rows.c.is_after))
        for suffix, counted in (
            ("", sa.true()),
            ("_rated", rows.c.success.is_not(None)),
            ("_succeeded", rows.c.success),
            *((f"_{kind}", rows.c[kind]) for kind in scope.successes),
        )
    ]
    statement = sa.select(*grouped, *counts).group_by(*grouped)
    return scope.engine.query(statement.order_by(sa.func.count().desc(), *grouped).limit(limit))
