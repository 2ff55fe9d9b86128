"""The bill: spend by call, and what can be said about it."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, cast

from steptrace.times import from_iso
from steptrace_analysis.contract.periods import bucket_for, month_around, period_key
from steptrace_analysis.contract.search import parse_selection, quote
from steptrace_analysis.contract.service import Selection
from steptrace_analysis.cost import estimates
from steptrace_analysis.cost.shapes import (
    DIMENSIONS,
    Breakdown,
    Cost,
    Month,
    Spend,
    SpendGroup,
    SpendPoint,
    SpendRow,
    Unpriced,
    Waste,
)
from steptrace_analysis.review.shapes import TaskSearch, narrowed
from steptrace_analysis.settings.schema import Settings
from steptrace_analysis.tasks.scores import JUDGE_ORIGIN
from steptrace_analysis.tasks.summary import PRODUCTION
from steptrace_analysis.tasks.totals import known_cost
from steptrace_app.service.failures import Resolve
from steptrace_app.service.sides import bounds, task_search
from steptrace_store.engines.protocol import Engine
from steptrace_store.queries.figures import task_stats
from steptrace_store.queries.spend import Calls

_MOST_GROUPS = 15
_DEAREST = 10
_MOST_UNPRICED = 50


def cost(
    engine: Engine,
    settings: Settings,
    selection: Selection,
    price_as: str | None,
    now: datetime,
    resolve: Resolve,
) -> Cost:
    calls = _calls(engine, settings, selection, now, resolve)
    search = active_in(selection.q, calls.since, calls.until)
    tiers = estimates.tiers_of(price_as, now, settings.prices) if price_as else None
    stats = task_stats(engine, resolve(parse_selection(selection, settings.timezone, now)), None)
    with engine.snapshot():
        totals = calls.totals()
        bucket = bucket_for(totals["first"], totals["last"])
        unpriced = [_unpriced(row, search) for row in calls.unpriced(_MOST_UNPRICED)]
        return Cost(
            **_spend(totals),
            timezone=settings.timezone,
            hints=calls.search.hints,
            search=search,
            calls_without_usage=totals["calls_without_usage"],
            cost_per_task=stats["cost_per_task"],
            cost_per_success=stats["cost_per_success"],
            started_search=task_search(selection.q, calls.since, calls.until),
            cache_savings_usd=totals["cache_savings_usd"],
            cached_calls_unpriced=totals["cached_calls_unpriced"],
            waste=_waste(totals),
            month=month_to_date(engine, settings, "", now),
            bucket=bucket,
            trend=[SpendPoint(**_spend(row), key=row[bucket]) for row in calls.by(period=bucket)],
            by={name: _breakdown(calls, name, search) for name in DIMENSIONS},
            other_origins=_other_origins(calls, search),
            judges=_judges(calls),
            dearest=[
                _group(row | {"value": row["task_id"], "tasks": 1}, "id", search)
                for row in calls.by("task_id", limit=_DEAREST)
                if row["cost_usd"]
            ],
            unpriced=unpriced,
            price_lines=estimates.price_lines(unpriced),
            repriced=estimates.repriced(price_as, tiers, calls.by_tier(list(tiers)))
            if price_as and tiers
            else None,
        )


def spend_rows(
    engine: Engine, settings: Settings, selection: Selection, now: datetime, resolve: Resolve
) -> list[SpendRow]:
    calls = replace(_calls(engine, settings, selection, now, resolve), every_origin=True)
    return cast("list[SpendRow]", calls.by("origin", *DIMENSIONS, period="day"))


def month_to_date(engine: Engine, settings: Settings, q: str, now: datetime) -> Month:
    """Replays and test runs are in it, as they are on the provider's bill."""
    start, end = month_around(now, settings.timezone)
    search = parse_selection(Selection(q), settings.timezone, now)
    calls = Calls(engine, search, start, end, every_origin=True)
    so_far = calls.totals()
    week_ago = now - estimates.RECENT
    recent = replace(calls, since=week_ago, until=now).totals()
    history = estimates.RECENT
    if recent["first"] and not replace(calls, since=None, until=week_ago).any():
        history = max(now - from_iso(recent["first"]), timedelta())
    return Month(
        month=period_key(now.isoformat(), "month", settings.timezone)[:7],
        cost_usd=so_far["cost_usd"],
        unpriced_calls=so_far["unpriced_calls"],
        projected_usd=estimates.projection(
            so_far["cost_usd"], recent["cost_usd"], history, end - now
        ),
        budget_usd=settings.monthly_budget_usd,
        search=narrowed(active_in(q, start, None), "origin:*"),
    )


def active_in(q: str, since: datetime | None, until: datetime | None) -> TaskSearch:
    """The tasks that were under way in a period, whenever they started."""
    search = task_search(q, since, until)
    start, search["since"] = search["since"], None
    return narrowed(search, f"active_since:{start}" if start else "")


def _calls(
    engine: Engine, settings: Settings, selection: Selection, now: datetime, resolve: Resolve
) -> Calls:
    search = resolve(parse_selection(Selection(selection.q), settings.timezone, now))
    return Calls(engine, search, *bounds(selection, settings.timezone, now))


def _spend(row: dict[str, Any]) -> Spend:
    return cast("Spend", {name: row[name] for name in Spend.__annotations__})


def _waste(totals: dict[str, Any]) -> Waste:
    """A part is $0 only if some spend is known and no unpriced call could belong to it."""

    def part(*names: str) -> float | None:
        known = known_cost(totals[f"{name}_usd"] for name in names)
        is_open = totals["cost_usd"] is None or any(totals[f"{name}_unpriced"] for name in names)
        return known or (None if is_open else 0.0)

    return Waste(
        total_usd=part("failed_tasks", "findings"),
        failed_tasks_usd=part("failed_tasks"),
        findings_usd=part("findings"),
        findings_in_failed_tasks_usd=part("findings_in_failed_tasks"),
    )


def _breakdown(calls: Calls, name: str, search: TaskSearch) -> Breakdown:
    rows = calls.groups(name, _MOST_GROUPS)
    others = rows[0]["groups"] - len(rows) if rows else 0
    return Breakdown(groups=[_group(row, name, search) for row in rows], others=others)


def _other_origins(calls: Calls, search: TaskSearch) -> list[SpendGroup]:
    others = replace(calls.search, terms=[*calls.search.terms])
    others.terms += parse_selection(
        Selection(f"-origin:{PRODUCTION},{JUDGE_ORIGIN}"), "UTC", others.now
    ).terms
    rows = replace(calls, search=others).groups("origin", _MOST_GROUPS)
    return [_group(row, "origin", search) for row in rows]


def _judges(calls: Calls) -> list[SpendGroup]:
    q, search = f"origin:{JUDGE_ORIGIN}", calls.search
    own = replace(calls, search=parse_selection(Selection(q), search.timezone, search.now))
    active = active_in(q, calls.since, calls.until)
    return [_group(row, "goal", active) for row in own.groups("goal", _MOST_GROUPS)]


def _group(row: dict[str, Any], field: str, search: TaskSearch) -> SpendGroup:
    successes = row.get("priced_successes")
    return SpendGroup(
        **_spend(row),
        value=row["value"],
        tasks=row["tasks"],
        cost_per_success=round(row["priced_usd"] / successes, 9) if successes else None,
        search=narrowed(search, _term(field, row["value"])),
    )


def _unpriced(row: dict[str, Any], search: TaskSearch) -> Unpriced:
    named = _term("model", row["model"])
    return cast("Unpriced", row | {"search": narrowed(search, "unpriced>0", named)})


def _term(field: str, value: str | None) -> str:
    if value:
        return f"{field}:{quote(value)}"
    # A task's other calls may well name their model.
    return "unnamed_model:true" if field == "model" else f"-{field}:*"
