"""Lists of task summaries: a sorted page of a search, and the tasks that resemble one."""

import base64
from dataclasses import replace
from datetime import datetime
from difflib import SequenceMatcher
from typing import Any, cast

import sqlalchemy as sa

from steptrace.times import from_iso
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.search import Search, Term
from steptrace_analysis.contract.service import Similar, Sort, TaskPage
from steptrace_analysis.contract.task import TaskSummary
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
_SUCCESS_CANDIDATES = 200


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

    def likeness(other: TaskSummary) -> tuple[float, bool]:
        paths = SequenceMatcher(None, task["tool_path"], other["tool_path"], autojunk=False)
        return paths.ratio(), other["version"] == task["version"]

    if task["error_tool"] or task["error_code"]:
        same_way = same("error_tool", "error_code")
    else:
        same_way = same("goal", "case_id", "error_tool", "error_code") & (
            current("outcome", now) == task["outcome"]
        )
    went_wrong = task["success"] is False or task["finding_types"]
    success = current("success", now)
    circles = (same("project", "goal", "case_id"), same("project", "goal"), same("project"))
    candidates = next(filter(None, (newest(c & success, _SUCCESS_CANDIDATES) for c in circles)), [])
    return Similar(
        failures=newest(same_way & ~success, _SIMILAR_FAILURES) if went_wrong else [],
        success=max(candidates, key=likeness, default=None),
    )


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
