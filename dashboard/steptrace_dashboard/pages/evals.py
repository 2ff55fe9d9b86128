"""The results of regression cases: case by case, and version against version."""

import streamlit as st

from steptrace_analysis.calls import known_cost
from steptrace_analysis.evals import ORIGIN, Cell, arrange
from steptrace_analysis.formats import count, local_time, money, number, percent
from steptrace_dashboard.figures import meter
from steptrace_dashboard.filters import Filters, period_picker, search_box
from steptrace_dashboard.host import Host
from steptrace_dashboard.links import compare_link, task_link, term
from steptrace_dashboard.nodes import Child, Node, badge, card, el, heading, muted, notice, table
from steptrace_dashboard.view import show

_MOST_TRIALS = 10_000
_MOST_VERSIONS = 20
_MOST_CASES = 300
_MOST_REASONS = 20
"""Each takes a query of its own."""

Versions = dict[str, dict[str, Cell]]


def render(host: Host) -> None:
    filters = Filters.from_address()
    selection = filters.narrowed(term("origin", ORIGIN)).selection
    page = host.service.find_tasks(selection, limit=_MOST_TRIALS)
    versions = arrange(page["tasks"])
    cut = f"Only the latest {_MOST_TRIALS:,} trials are read. Narrow the search for older ones."
    show(
        "evals",
        el(
            "div.row.filters",
            period_picker(filters, "/evals", host.settings.timezone),
            search_box(
                "/evals", "Filter: case:refund* version:v2", q=filters.q, keep=filters.params
            ),
        ),
        [notice(hint, tone="warn") for hint in page["hints"]],
        notice(cut, tone="warn") if page["next_cursor"] else None,
        _content(host, filters, versions) if versions else _how_to(host, filters),
    )


def _how_to(host: Host, filters: Filters) -> Child:
    commands = (
        f"steptrace case TASK_ID --url {host.url} -o cases/\n"
        f"steptrace eval cases/ --agent module:function --url {host.url}"
    )
    return [
        heading("No results match" if filters != Filters() else "No results yet"),
        el("p", "Make a case from a task, and run it against your agent:"),
        el("pre", commands),
    ]


def _label(version: str | None) -> str:
    return version or "no version"


def _content(host: Host, filters: Filters, versions: Versions) -> Child:
    asked = st.query_params.get("version"), st.query_params.get("against")
    new = asked[0] if asked[0] in versions else next(iter(versions))
    others = [version for version in versions if version != new]
    old = asked[1] if asked[1] in others else next(iter(others), None)
    now, before = versions[new], versions[old] if old is not None else {}
    moves = {case: now[case].rate - before[case].rate for case in now if case in before}
    against = f"against {_label(old)}, of {count(len(moves), 'shared case')}" if moves else None
    passing = sum(cell.rate == 1 for cell in now.values())
    return [
        el(
            "div.cards",
            card("Cases passing", f"{passing:,} of {len(now):,}", f"in {_label(new)}"),
            card("Worse", number(sum(m < 0 for m in moves.values())), against) if moves else None,
            card("Better", number(sum(m > 0 for m in moves.values())), against) if moves else None,
        ),
        heading("Versions", "each case's latest run"),
        _versions(versions, filters, new, old, host.settings.timezone),
        heading("Cases", "those that got worse come first"),
        _cases(host, versions, new, old, moves),
    ]


def _versions(versions: Versions, filters: Filters, new: str, old: str | None, zone: str) -> Node:
    def choice(label: str, chosen: bool, version: str, against: str | None) -> Node:
        href = filters.link("/evals", version=version, against=against)
        return el(
            "a.chip", label, href=href, aria_current="true" if chosen else None, data_stay=True
        )

    rows: list[list[Child]] = []
    for version, cells in list(versions.items())[:_MOST_VERSIONS]:
        trials = [trial for cell in cells.values() for trial in cell.trials]
        calls = sum(trial["tool_calls"] for trial in trials)
        unpriced = sum(trial["unpriced_calls"] for trial in trials)
        cost = known_cost(trial["cost_usd"] for trial in trials)
        choices = [choice("Show", version == new, version, new if version == old else old)]
        if version != new:
            choices.append(choice("Compare against", version == old, new, version))
        rows.append(
            [
                el("span.clip", _label(version), title=version),
                el("span.row", list(choices)),
                local_time(max(trial["started_at"] for trial in trials), zone),
                number(len(cells)),
                meter(sum(cell.passed for cell in cells.values()) / len(trials), "good"),
                number(sum(trial["step_count"] for trial in trials) / len(trials), 1),
                percent(sum(t["tool_failures"] for t in trials) / calls) if calls else "no calls",
                money(cost)
                + (f" + {count(unpriced, 'unpriced call')}" if unpriced and cost else "")
                if cost or not unpriced
                else money(None),
            ]
        )
    figures = ["Cases", "Success rate", "Mean steps", "Tool failures", "Cost"]
    return table(["Version", "", f"Last run ({zone})", *figures], rows, text=3)


def _cases(
    host: Host, versions: Versions, new: str, old: str | None, moves: dict[str, float]
) -> Child:
    now, before = versions[new], versions[old] if old is not None else {}

    def urgency(case: str) -> tuple[bool, bool, bool, str]:
        move = moves.get(case, 0)
        return move >= 0, case not in now or now[case].rate == 1, move == 0, case

    cases = sorted(now | before, key=urgency)
    rows: list[list[Child]] = []
    for position, case in enumerate(cases[:_MOST_CASES]):
        row: list[Child] = [el("span.clip.mono", case, title=case), _result(now.get(case))]
        if old is not None:
            change = None
            if case in moves:
                href = compare_link(before[case].telling["task_id"], now[case].telling["task_id"])
                word = "same" if not moves[case] else "better" if moves[case] > 0 else "worse"
                change = el("a.chip", f"{word}: compare", href=href)
            row += [_result(before.get(case)), change]
        failed = case in now and now[case].rate < 1 and position < _MOST_REASONS
        rows.append([*row, el("p", _reason(host, now[case])) if failed else None])
    columns = [
        "Case",
        _label(new),
        *([] if old is None else [_label(old), "Change"]),
        "Why it fails",
    ]
    more = len(cases) - len(rows)
    return [table(columns, rows, text=5), muted(f"… and {more:,} more.") if more else None]


def _result(cell: Cell | None) -> Node:
    if cell is None:
        return muted("not run")
    trials, href = len(cell.trials), task_link(cell.telling["task_id"])
    text = (
        f"{cell.passed} of {trials} passed" if trials > 1 else "passed" if cell.rate else "failed"
    )
    return badge(text, "good" if cell.rate == 1 else "warn" if cell.rate else "bad", href=href)


def _reason(host: Host, cell: Cell) -> str:
    task = host.service.get_outline(cell.telling["task_id"])
    comments = [score["comment"] for score in task["scores"] if "comment" in score]
    return comments[-1][:1000] if comments else task["diagnosis"]["sentence"]
