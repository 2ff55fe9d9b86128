"""What a policy would have done to the selected tasks."""

import streamlit as st

from steptrace.policy.rules import parse_policy
from steptrace.yamlfile import FileError
from steptrace_analysis.backtest.report import Backtest, RuleEffects, backtest, describe
from steptrace_analysis.wording.formats import count, money, number, percent
from steptrace_dashboard.shell.host import Host
from steptrace_dashboard.shell.links import task_link
from steptrace_dashboard.shell.view import show
from steptrace_dashboard.widgets.filters import Filters, period_picker, search_box
from steptrace_dashboard.widgets.nodes import (
    Child,
    Node,
    card,
    el,
    fold,
    heading,
    muted,
    notice,
    table,
)
from steptrace_dashboard.widgets.welcome import nothing_found

_EDITOR, _LAST_RUN = "backtest-editor", "backtest-last-run"
# Longer addresses are refused by proxies.
_MAX_SHARED_CHARS = 2000
_EXAMPLE = """\
max_steps: 15
max_consecutive_failures: 3
# non_retryable: [IDEMPOTENCY_KEY_REQUIRED]
# tool_policy:
#   compensate_order:
#     max_calls_per_task: 1
#     require_human_approval_when:
#       - amount >= 500
"""


def render(host: Host) -> None:
    filters, top = Filters.from_address(), st.container()
    state = st.session_state
    text = st.query_params.get("policy") or state.get(_LAST_RUN)
    if text != state.get(_LAST_RUN) or _EDITOR not in state:  # The address brought another.
        state[_LAST_RUN], state[_EDITOR] = text, text or _EXAMPLE
    editor, results = st.columns([1, 2.4])
    with editor, st.form("backtest", border=False):
        typed = st.text_area("Policy (YAML)", key=_EDITOR, height=380)
        if st.form_submit_button("Run backtest", type="primary"):
            text = state[_LAST_RUN] = typed
            if len(text.encode()) <= _MAX_SHARED_CHARS:
                st.query_params["policy"] = text
            else:
                st.query_params.pop("policy", None)
    shared = st.query_params.get("policy")
    with top:
        placeholder = "Which tasks? All, or a search: goal:refund version:1.9.0"
        keep = filters.params | {"policy": shared}
        show(
            "backtest-filters",
            el(
                "div.row.filters",
                period_picker(filters, "/backtest", host.settings.timezone, policy=shared),
                search_box("/backtest", placeholder, q=filters.q, keep=keep),
            ),
        )
    with results:
        if text is None:
            intro = "Write or paste a policy, and see what it would have done to these tasks."
            show("backtest-result", notice(intro, " Nothing is enforced from here."))
            return
        with st.spinner("Reading the tasks…", show_time=True):
            content = _run(host, filters, text)
        show("backtest-result", content)


def _run(host: Host, filters: Filters, text: str) -> Child:
    try:
        policy = parse_policy(text)
    except FileError as error:
        return notice(str(error).replace("policy:", "Line ", 1), tone="bad")
    page = host.service.find_tasks(filters.selection, limit=1)
    hints = [notice(hint, tone="warn") for hint in page["hints"]]
    if not page["tasks"]:
        return [hints, nothing_found(host, filters, "/backtest")]
    result = backtest(policy, host.service.iter_tasks(filters.selection))
    *warnings, caveat = result["notes"]
    return [
        hints,
        _cards(result),
        notice([el("p", warning) for warning in warnings], tone="warn") if warnings else None,
        heading(
            "By rule", "a stop counts for the first rule that denied; Alone ignores the others"
        ),
        table(
            ["Rule", "Stopped", "Successes", "Alone", "Waited", "Unjudged", "Cost after"],
            map(_row, result["rules"]),
        ),
        [_examples(rule) for rule in result["rules"] if rule["examples"]],
        muted(caveat),
    ]


def _cards(result: Backtest) -> Node:
    unrated, unpriced = result["stopped_unrated"], result["unpriced_calls_after_stop"]
    share = percent(result["stopped"] / result["tasks"]) if result["tasks"] else "none"
    return el(
        "div.cards",
        card("Stopped", number(result["stopped"]), f"{share} of {count(result['tasks'], 'task')}"),
        card(
            "Of those, had succeeded",
            number(result["stopped_successes"]),
            f"{unrated:,} more without a result" if unrated else None,
        ),
        card("Would have waited", number(result["waited"]), "tasks that needed a person"),
        card(
            "Spent after the stop",
            money(result["cost_after_stop_usd"] if result["stopped"] else 0),
            count(result["tool_calls_after_stop"], "tool call"),
            count(result["model_calls_after_stop"], "model call")
            + (f", {unpriced:,} unpriced" if unpriced else ""),
        ),
    )


def _row(rule: RuleEffects) -> list[Child]:
    def figure(tasks: int, style: str = "span") -> Node:
        return el(style if tasks else "span.muted", number(tasks))

    return [
        el("code.clip", rule["rule"], title=rule["rule"]),
        figure(rule["stopped"]),
        figure(rule["stopped_successes"], "span.alarm"),
        *map(figure, (rule["stopped_alone"], rule["waited"], rule["unjudged"])),
        money(rule["cost_after_stop_usd"]) if rule["stopped"] else None,
    ]


def _examples(rule: RuleEffects) -> Node:
    rows: list[list[Child]] = [
        [
            el(
                "a.row-link.mono.clip",
                one["task_id"],
                href=task_link(one["task_id"], one["step_id"]),
            ),
            el(
                "span.alarm" if one["result"] == "deny" and one["success"] else "span",
                describe(one),
            ),
            el("p.muted", one["reason"]),
        ]
        for one in rule["examples"]
    ]
    total = rule["stopped"] + rule["waited"] + rule["unjudged"]
    shown = f"{len(rows)} of {total:,} tasks" if total > len(rows) else count(total, "task")
    return fold(
        [el("code", rule["rule"]), f": {shown}"], table(["Task", "Effect", "Why"], rows, text=3)
    )
