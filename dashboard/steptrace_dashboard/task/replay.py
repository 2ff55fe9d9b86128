"""The Replay button and its result."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from steptrace_analysis.errors import BadInputError
from steptrace_analysis.formats import count, money
from steptrace_analysis.task import Task
from steptrace_analysis.tones import Tone
from steptrace_dashboard.access import NEEDS_ADMIN, is_admin, log_replay
from steptrace_dashboard.host import Host
from steptrace_dashboard.links import compare_link, task_link
from steptrace_dashboard.nodes import Child, Node, badge, el, fold, muted, notice
from steptrace_dashboard.task.replay_form import plan_menu
from steptrace_dashboard.values import changes_block, value_block
from steptrace_dashboard.view import show
from steptrace_replay import Divergence, Plan, ReplayResult
from steptrace_replay.api import Replayer
from steptrace_replay.process import Workers

_EFFECT_TONES: dict[str | None, Tone] = {"better": "good", "worse": "bad", "same": "info"}
_MOST_CHANGES = 12
_MOST_DIVERGENCES = 50


Order = tuple[str, Callable[[], Plan]]
"""The agent's name, and the way to read the plan."""


def replay_controls(host: Host, task: Task) -> Order | None:
    """Draw the controls, and return what to run when the button was pressed."""
    if not host.agents or not is_admin():
        how = "To replay, start the server with `--agent NAME=module:function`."
        st.button("Replay", disabled=True, help=NEEDS_ADMIN if host.agents else how)
        return None
    # The key holds the task id, so a press can only ever replay the task that it was made on.
    pressed = st.button("Replay", key=f"replay-{task['task_id']}", type="primary")
    name = st.selectbox(
        "Agent",
        list(host.agents),
        format_func=lambda name: f"with {name}",
        key="replay-agent",
        label_visibility="collapsed",
        width=180,
    )
    read_plan = plan_menu(task)
    return (name, read_plan) if pressed else None


def replay_result(host: Host, task_id: str, order: Order | None) -> None:
    """Run what was ordered, if anything, and show the latest result for this task."""
    slot = st.empty()
    if order is not None and order[0] in host.agents and is_admin():
        try:
            plan = order[1]()
        except BadInputError as error:
            with slot:
                show("replay-result", notice(str(error), tone="warn"))
            return
        log_replay(task_id, order[0])
        st.session_state["replayed"] = order[0], _run(host, task_id, order[0], plan, slot)
    name, latest = st.session_state.get("replayed", (None, None))
    if latest and latest["task_id"] == task_id:
        with slot:
            show("replay-result", _result(latest, name))


def _run(host: Host, task_id: str, agent_name: str, plan: Plan, slot: Any) -> ReplayResult:
    task = host.service.get_task(task_id)
    total = max(task["step_count"], 1)

    def show_progress(steps: int | None) -> None:
        text = (
            "Loading the agent…" if steps is None else f"Replaying: step {steps} of about {total}"
        )
        slot.progress(min((steps or 0) / total, 1.0), text)

    show_progress(None)
    with Workers(warm=False, on_progress=show_progress) as workers:
        replayer = Replayer(host.agents[agent_name], workers, store=host.service)
        return replayer.replay(task, plan)[0]


def _result(result: ReplayResult, agent_name: str) -> Node:
    verdict, replayed = result["verdict"], result["replay_task_id"]
    tone: Tone = "bad" if verdict == "error" else _EFFECT_TONES.get(result["effect"], "warn")
    links = [
        el("a.chip", "Compare with the original", href=compare_link(result["task_id"], replayed)),
        el("a.chip", "Open the replay", href=task_link(replayed or "")),
    ]
    first = result["first_divergence"]
    others = [other for other in result["divergences"] if other != first]
    more = [_divergence(result, other) for other in others[:_MOST_DIVERGENCES]]
    return el(
        f"div.diagnosis.replay.{tone}",
        el(
            "div.row",
            badge(verdict, tone),
            el("b", result["summary"]),
            muted(f"with {agent_name}"),
            muted(f"spent {money(result['spent_usd'])}") if result["spent_usd"] != 0 else None,
            el("span.spacer"),
            links if replayed else None,
        ),
        [el("div", muted(note)) for note in result["notes"]],
        _divergence(result, first) if first else None,
        fold(count(len(others), "more difference"), more) if others else None,
        fold("What the agent printed", value_block(result["printed"]))
        if result["printed"]
        else None,
        role="status",
    )


def _divergence(result: ReplayResult, divergence: Divergence) -> Child:
    recorded, changes = divergence["recorded_step_id"], divergence["changes"]
    label = f"step {divergence['step_number']}" if divergence["step_number"] else "recorded step"
    step = el("a.chip", label, href=task_link(result["task_id"], recorded)) if recorded else None
    return [
        el("div.finding", step, el("span", divergence["message"])),
        changes_block(changes[:_MOST_CHANGES], max(0, len(changes) - _MOST_CHANGES))
        if changes
        else None,
    ]
