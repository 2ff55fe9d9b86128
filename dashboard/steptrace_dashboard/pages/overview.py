"""How the agents are doing, for a period and a filter."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from steptrace_analysis.contract.service import Group, GroupBy, Overview
from steptrace_analysis.contract.task import TaskSummary
from steptrace_analysis.review.shapes import Contrast
from steptrace_dashboard.shell.host import Host
from steptrace_dashboard.shell.links import Param, task_link, term
from steptrace_dashboard.shell.view import show
from steptrace_dashboard.widgets import trends
from steptrace_dashboard.widgets.figures import breakdown_table, headline, outcome_table
from steptrace_dashboard.widgets.filters import Filters, period_picker, search_box
from steptrace_dashboard.widgets.moves import firing_alerts, main_move, past_alerts
from steptrace_dashboard.widgets.nodes import Child, chips, el, heading, notice
from steptrace_dashboard.widgets.task_table import task_table
from steptrace_dashboard.widgets.tool_table import tool_table
from steptrace_dashboard.widgets.welcome import is_empty, nothing_found

_BREAKDOWNS: dict[str, GroupBy] = {
    "goal": "goal",
    "version": "version",
    "model": "model",
    "agent": "agent_id",
    "project": "project",
    "user": "user_id",
    "case": "case_id",
}
_MOST_GROUPS = 12
_MOST_TOOLS = 30
_WAIT_SECONDS = 2


def render(host: Host) -> None:
    filters = Filters.from_address()
    if is_empty(host):
        show("welcome", nothing_found(host, filters, "/"))
        _wait_for_a_task(host)
        return
    by = st.query_params.get("by")
    keep: dict[str, Param] = {"by": by}
    placeholder = "Filter, as in goal:refund model:gpt-4.1"
    box = search_box("/", placeholder, q=filters.q, keep=filters.params | keep)
    period = period_picker(filters, "/", host.settings.timezone, **keep)
    show("filters", el("div.row.filters", period, box))
    field = by if by in _BREAKDOWNS else "goal"
    overview = host.service.overview(filters.selection, by=_BREAKDOWNS[field])
    stats = overview["stats"]
    hints = [notice(hint, tone="warn") for hint in stats["hints"]]
    alerts, timezone = host.service.alerts(), host.settings.timezone
    notices, past = [hints, firing_alerts(alerts, timezone)], past_alerts(alerts, timezone)
    if not stats["tasks"]:
        show("headline", notices, nothing_found(host, filters, "/"), past)
        return
    show("headline", notices, headline(stats, filters))
    news = st.container()
    _charts(overview)
    outcomes = [heading("Outcomes"), outcome_table(stats.get("groups", []), filters)]
    show(
        "tables",
        el(
            "div.pair.uneven",
            el("div.stack", outcomes),
            el("div.stack", _breakdown(overview["breakdown"], filters, field)),
        ),
        _tools(overview, filters),
        _latest_failures(overview["failures"], filters, timezone),
    )
    # The slowest query comes last, so that nothing below its place waits for it.
    move = main_move(host.service.changes(filters.selection, Contrast()), filters.link("/review"))
    if move or past:
        with news:
            show("news", move, past)


@st.fragment(run_every=_WAIT_SECONDS)
def _wait_for_a_task(host: Host) -> None:
    if not is_empty(host):
        st.rerun()


def _charts(overview: Overview) -> None:
    stats, bucket, periods = overview["stats"], overview["bucket"], overview["periods"]
    # One period makes no trend, and a figure that is unknown throughout makes no chart.
    wanted = {
        trends.success_trend: stats["rated"],
        trends.failure_trend: stats["tool_calls"],
        trends.cost_trend: stats["cost_usd"],
        trends.volume_trend: True,
        trends.steps_trend: True,
    }
    note = f"by {bucket}, {stats['timezone']}"
    charts: list[Callable[[], None]] = [
        partial(draw, periods, bucket, note)
        for draw, known in wanted.items()
        if known and len(periods) > 1
    ]
    charts.append(partial(trends.step_distribution, overview["step_counts"]))
    for start in range(0, len(charts), 3):
        row = charts[start : start + 3]
        for column, draw_chart in zip(st.columns(len(row)), row, strict=True):
            with column:
                draw_chart()


def _breakdown(groups: list[Group], filters: Filters, field: str) -> Child:
    choices = chips(_BREAKDOWNS, field, lambda name: filters.link("/", by=name))
    cut = f"the largest {_MOST_GROUPS} of {len(groups):,}" if len(groups) > _MOST_GROUPS else None
    return [
        heading("Breakdown", el("span.row", choices, cut)),
        breakdown_table(
            field.capitalize(),
            groups[:_MOST_GROUPS],
            lambda value: filters.narrowed(term(field, value)).link("/tasks"),
        ),
    ]


def _tools(overview: Overview, filters: Filters) -> Child:
    tools, bucket = overview["tools"], overview["bucket"]
    if not tools:
        return None
    cut = f"the busiest {_MOST_TOOLS} of {len(tools):,}" if len(tools) > _MOST_TOOLS else None
    return [heading("Tools", cut), tool_table(tools[:_MOST_TOOLS], filters, bucket)]


def _latest_failures(tasks: list[TaskSummary], filters: Filters, timezone: str) -> Child:
    failing = filters.narrowed("success:false")
    if not tasks:
        return None
    return [
        heading("Latest failures", el("a", "See all", href=failing.link("/tasks"))),
        task_table(
            tasks,
            timezone,
            href=lambda task_id: task_link(task_id, None, **failing.params),
        ),
    ]
