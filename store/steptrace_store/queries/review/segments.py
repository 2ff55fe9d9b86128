"""A review's figures by segment: what the search for causes reads, and the evidence for one."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from steptrace_analysis.contract.periods import Period, period_key
from steptrace_analysis.review.cube import Cell
from steptrace_analysis.review.metrics import CALLED, Label
from steptrace_analysis.review.tally import MIN_TASKS, Tally
from steptrace_store.queries.conditions import Column
from steptrace_store.queries.review.scope import DIMENSIONS, Scope, has, sums, tally_of
from steptrace_store.schema.functions import PeriodStart, count_if, total
from steptrace_store.schema.tables import tasks

_MOST_VALUES = 24
_MOST_TOOLS = 12
_LEAST_USER_SHARE = 0.005
_MOST_TOOL_SETS = 2000
_EXAMPLES = 3


def cells(scope: Scope, names: Sequence[str], skip: str | None) -> dict[str, list[Cell]]:
    """For each figure. Rare values get no label, which keeps the cells far fewer than the tasks."""
    common = _common_values(scope, [name for name in DIMENSIONS if name != skip])
    tools = _common_tools(scope)
    keys: dict[str, Column] = {
        **{
            f"by_{name}": sa.case((DIMENSIONS[name].in_(values), DIMENSIONS[name]))
            for name, values in common.items()
        },
        **{f"calls_{index}": has(tool) for index, tool in enumerate(tools)},
    }
    rows = scope.measured(names, **keys).subquery()
    grouped = [rows.c[key] for key in ("is_after", *keys)]
    found: dict[str, list[Cell]] = {name: [] for name in names}
    statement = sa.select(*grouped, *sums(rows, len(names))).group_by(*grouped).order_by(*grouped)
    for row in scope.engine.query(statement):
        labels = (
            *(Label(name, row[f"by_{name}"]) for name in common if row[f"by_{name}"]),
            *(tool for index, tool in enumerate(tools) if row[f"calls_{index}"]),
        )
        for index, name in enumerate(names):
            found[name].append(Cell(row["is_after"], labels, tally_of(row, index)))
    return found


def history(
    scope: Scope, name: str | None, labels: Sequence[Label], bucket: Period
) -> dict[str, Tally]:
    """By period, oldest first: a figure of the tasks with these labels, or else their share."""
    timezone, inside = scope.search.timezone, sa.and_(*map(has, labels))
    columns: dict[str, Column] = {
        "period": PeriodStart(bucket, tasks.c.started_at, timezone),
        "started_at": tasks.c.started_at,
    }
    if name:
        rows = scope.measured([name], **columns).where(inside).subquery()
        measures = sums(rows, 1)
    else:
        rows = scope.tasks(inside=inside, **columns).subquery()
        measures = [count_if(rows.c.inside).label("part"), sa.func.count().label("whole")]
    first = sa.func.min(rows.c.started_at).label("first")
    statement = sa.select(first, *measures).group_by(rows.c.period).order_by(first)
    return {
        period_key(row["first"], bucket, timezone): (
            tally_of(row, 0) if name else Tally.of_share(row["part"], row["whole"])
        )
        for row in scope.engine.query(statement)
    }


def examples(
    scope: Scope, name: str, labels: Sequence[Label], usual: float, sign: float
) -> list[str]:
    """The later tasks with these labels that pull the figure hardest that way, newest first."""
    statement = scope.measured([name], task_id=tasks.c.task_id, started_at=tasks.c.started_at)
    rows = statement.where(scope.is_after, *map(has, labels)).subquery()
    pull = (rows.c.y0 - usual * rows.c.n0) * sign
    order = (pull.desc(), rows.c.started_at.desc(), rows.c.task_id)
    found = scope.engine.query(sa.select(rows.c.task_id).order_by(*order).limit(_EXAMPLES))
    return [row["task_id"] for row in found]


def _common_values(scope: Scope, dimensions: Sequence[str]) -> dict[str, list[str]]:
    def commonest(name: str) -> sa.Select[Any]:
        rows = scope.tasks(value=DIMENSIONS[name]).subquery()
        size = sa.func.count()
        statement = sa.select(
            sa.literal(name).label("dimension"),
            rows.c.value,
            size.label("size"),
            sa.cast(sa.func.sum(size).over(), sa.BigInteger).label("whole"),
        ).group_by(rows.c.value)
        return sa.select(
            statement.order_by(size.desc(), rows.c.value).limit(_MOST_VALUES).subquery()
        )

    common: dict[str, list[str]] = {}
    found = scope.engine.query(sa.union_all(*map(commonest, dimensions)))
    for row in sorted(found, key=lambda row: dimensions.index(row["dimension"])):
        least = row["whole"] * _LEAST_USER_SHARE if row["dimension"] == "user" else 0
        if row["value"] and row["size"] >= max(least, MIN_TASKS):
            common.setdefault(row["dimension"], []).append(row["value"])
    return common


def _common_tools(scope: Scope) -> list[Label]:
    """The values that have many tasks or many failures."""
    rows = scope.tasks(tools=tasks.c.tools, failures=tasks.c.tool_failures).subquery()
    weight = (sa.func.count() + 5 * total(rows.c.failures)).label("weight")
    statement = sa.select(rows.c.tools, weight).group_by(rows.c.tools)
    weights: Counter[str] = Counter()
    for row in scope.engine.query(
        statement.order_by(weight.desc(), rows.c.tools).limit(_MOST_TOOL_SETS)
    ):
        weights.update(dict.fromkeys(filter(None, row["tools"].split("\n")), row["weight"]))
    return [Label(CALLED, name) for name, _ in weights.most_common(_MOST_TOOLS)]
