"""The Replay button and its result."""

import streamlit as st

from steptrace_analysis.formats import count
from steptrace_dashboard.host import Host
from steptrace_dashboard.links import compare_link, task_link
from steptrace_dashboard.nodes import Child, Node, badge, el, fold, muted
from steptrace_dashboard.theme import Tone
from steptrace_dashboard.values import changes_block, value_block
from steptrace_dashboard.view import show
from steptrace_replay import Divergence, ReplayResult, replay_stored

_EFFECT_TONES: dict[str | None, Tone] = {"better": "good", "worse": "bad", "same": "info"}
_MOST_CHANGES = 12
_MOST_DIVERGENCES = 50


def replay_controls(host: Host, task_id: str) -> str | None:
    """Draw the controls, and return the name of the agent to run when the button was pressed."""
    if not host.agents:
        how = "To replay, start the server with `--agent NAME=module:function`."
        st.button("Replay", disabled=True, help=how)
        return None
    # The key holds the task id, so a press can only ever replay the task that it was made on.
    pressed = st.button("Replay", key=f"replay-{task_id}", type="primary")
    name = st.selectbox(
        "Agent",
        list(host.agents),
        format_func=lambda name: f"with {name}",
        key="replay-agent",
        label_visibility="collapsed",
        width=180,
    )
    return name if pressed else None


def replay_result(host: Host, task_id: str, agent_name: str | None) -> None:
    """Run the named agent, if there is one, and show the latest result for this task."""
    slot = st.empty()
    if agent_name is not None and agent_name in host.agents:
        with slot, st.spinner("Replaying…", show_time=True):
            result = replay_stored(host.service, task_id, host.agents[agent_name])
            st.session_state["replayed"] = agent_name, result
    name, latest = st.session_state.get("replayed", (None, None))
    if latest and latest["task_id"] == task_id:
        with slot:
            show("replay-result", _result(latest, name))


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
            el("span.spacer"),
            links if replayed else None,
        ),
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
