"""Lists of task summaries: a sorted page of a search, and the tasks that resemble one."""

import base64
from dataclasses import replace
from datetime import datetime
from typing import Any, cast

import sqlalchemy as sa

from steptrace.times import from_iso
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.search import Search, Term
from steptrace_analysis.contract.service import Similar, Sort, TaskPage
from steptrace_analysis.contract.task import TaskSummary
from steptrace_analysis.explain.related import is_related, likeness
from steptrace_analysis.jsontext import dumps, loads
from steptrace_analysis.tasks.summary import PRODUCTION
from steptrace_store.engines.protocol import Engine
from steptrace_store.queries.conditions import Column, Condition, current, matching, selected
from steptrace_store.records.rows import SILENT_FIELDS
from steptrace_store.schema.functions import instant
from steptrace_store.schema.tables import tasks

_NUMBER_SORTS: dict[Sort, Column] = {
    "cost": tasks.c.cost_usd,
    "steps": tasks.c.step_count,
    "latency": tasks.c.latency_ms,
    "failures": tasks.c.tool_failures,
}
_NEWEST = 10_000
_SIMILAR_FAILURES = 10
_CANDIDATES = 200


def summaries(now: datetime) -> sa.Select[Any]:
    return sa.select(
        *(
            current(name, now).label(name) if name in SILENT_FIELDS else tasks.c[name]
            for name in TaskSummary.__annotations__
        )
    )


def find_page(
    engine: Engine, search: Search, sort: Sort, limit: int, cursor: str | None
) -> TaskPage:
    """The cursor holds the last row's sort values, so new tasks don't shift later pages."""
    keys: list[Column] = [tasks.c.started_at, tasks.c.task_id]
    if sort in _NUMBER_SORTS:
        keys.insert(0, sa.func.coalesce(sa.cast(_NUMBER_SORTS[sort], sa.Double), -1.0))
    statement = summaries(search.now).add_columns(keys[0].label("sort_key"))
    if cursor:
        here, last = sa.tuple_(*keys), sa.tuple_(*map(sa.literal, _read_cursor(cursor, sort)))
        statement = statement.where(here > last if sort == "oldest" else here < last)
    order = [key.asc() if sort == "oldest" else key.desc() for key in keys]
    rows: list[dict[str, Any]] = []
    for part in _newest_first(engine, search) if sort == "newest" else [search]:
        if wanted := limit + 1 - len(rows):
            rows += engine.query(statement.where(selected(part)).order_by(*order).limit(wanted))
    places = [[sort, row.pop("sort_key"), row["started_at"], row["task_id"]] for row in rows]
    more = len(rows) > limit
    return TaskPage(
        tasks=cast("list[TaskSummary]", rows[:limit]),
        next_cursor=base64.urlsafe_b64encode(dumps(places[limit - 1])).decode() if more else None,
        timezone=search.timezone,
        hints=search.hints,
    )


def _newest_first(engine: Engine, search: Search) -> list[Search]:
    """A text search reads payloads. Split in two, it can often stop after the newest tasks."""
    others = [term for term in search.terms if term.field != "text"]
    if len(others) == len(search.terms):
        return [search]
    starts = sa.select(tasks.c.started_at).where(matching(others, search.now))
    found = engine.query(starts.order_by(tasks.c.started_at.desc()).offset(_NEWEST).limit(1))
    if not found:
        return [search]
    edge = from_iso(found[0]["started_at"])
    return [replace(search, terms=[*search.terms, Term(f, (edge,))]) for f in ("since", "until")]


def find_similar(engine: Engine, task: TaskSummary, now: datetime) -> Similar:
    def newest(condition: Condition, limit: int) -> list[TaskSummary]:
        others = (tasks.c.origin == PRODUCTION) & (tasks.c.task_id != task["task_id"])
        statement = summaries(now).where(others & condition).limit(limit)
        rows = engine.query(statement.order_by(tasks.c.started_at.desc(), tasks.c.task_id.desc()))
        return cast("list[TaskSummary]", rows)

    def same(*names: str) -> Condition:
        values = cast("dict[str, Any]", task)
        return sa.and_(*(tasks.c[name].is_not_distinct_from(values[name]) for name in names))

    def related(condition: Condition) -> list[TaskSummary]:
        return [other for other in newest(condition, _CANDIDATES) if is_related(task, other)]

    success, failures = current("success", now), []
    if task["success"] is False or task["finding_types"]:
        same_way = same("error_tool", "error_code") & ~success
        if task["error_tool"] or task["error_code"]:
            failures = newest(same_way, _SIMILAR_FAILURES)
        else:
            same_end = same("goal", "case_id") & (current("outcome", now) == task["outcome"])
            failures = related(same_way & same_end)[:_SIMILAR_FAILURES]
    # The narrow circles come first, so that a rare kind of task is found among newer ones.
    circles = [same("goal", "case_id")] if task["case_id"] else []
    if tool := task["error_tool"] or next(reversed(task["tool_path"]), None):
        circles.append(same("goal") & tasks.c.tools.contains(f"\n{tool}\n", autoescape=True))
    circles += [same("goal"), tasks.c.goal.is_(None) if task["goal"] else tasks.c.goal.is_not(None)]
    found = next(filter(None, (related(same("project") & c & success) for c in circles)), [])
    best = max(found, key=lambda other: likeness(task, other), default=None)
    return Similar(failures=failures, success=best)


def _read_cursor(cursor: str, sort: Sort) -> list[Any]:
    try:
        its_sort, key, started_at, task_id = loads(base64.urlsafe_b64decode(cursor))
        place = [instant(from_iso(started_at)), str(task_id)]
        if its_sort == sort:
            return [float(key), *place] if sort in _NUMBER_SORTS else place
    except (ValueError, TypeError, OverflowError):
        pass
    raise BadInputError(
        f"cursor {cursor[:40]!r} is not a next_cursor of a list sorted by {sort}; "
        "leave it out to start from the first page"
    )
