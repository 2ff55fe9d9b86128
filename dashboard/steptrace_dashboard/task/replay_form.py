"""The choice of mode and what-if beside the Replay button."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from steptrace.event.facts import hook_of, step_numbers
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.task import Task
from steptrace_replay import Fault, Plan
from steptrace_replay.host.options import parse_value
from steptrace_replay.recorded.steps import own_steps

_MODES = {"recorded": "Recorded", "live": "Live", "from_step": "Live after a step"}
_CHANGES = {
    "none": "Nothing changes",
    "set": "It returns something else",
    "timeout": "It times out",
    "error": "It fails with an error code",
    "empty": "Its result is empty",
    "malformed": "Its result is malformed",
    "lost": "It succeeds, but the reply is lost",
}
_MISSES = {"stop": "Stops the replay", "error": "Gets an error", "stub": "Gets null"}
_MOST_CALLS = 500


def plan_menu(task: Task) -> None:
    """Running a tool for real, or opening a host, is left to the command line."""
    task_id, calls = task["task_id"], _tool_calls(task)

    def kept(name: str) -> dict[str, Any]:
        return {"key": _key(task_id, name), "persist_state": "session"}

    def choose(widget: Callable[..., Any], label: str, name: str, labels: dict[str, str]) -> Any:
        return widget(label, list(labels), format_func=labels.__getitem__, **kept(name))

    radio = partial(st.radio, horizontal=True)
    chosen = {st.session_state.get(_key(task_id, name)) for name in ("mode", "change", "miss")}
    plain = chosen <= {None, "recorded", "none", "stop"}
    with st.popover("What if…" if plain else "What if… (on)", key=_key(task_id, "menu")):
        mode = choose(radio, "Model", "mode", _MODES)
        if mode != "recorded":
            st.caption("Calls the real model with the server's keys, and costs money.")
        if mode == "from_step":
            st.number_input("Last recorded step", 0, task["step_count"], **kept("from"))
        if calls:
            # A select box shows its options as plain text, so a tool's name is safe here.
            choose(st.selectbox, "Tool call", "call", calls)
            change = choose(st.selectbox, "What happens to it", "change", _CHANGES)
            if change == "set":
                st.text_area("Result, as JSON or text", **kept("value"))
            elif change == "error":
                st.text_input("Error code", placeholder="UNAVAILABLE", **kept("code"))
        choose(radio, "A call that was never recorded", "miss", _MISSES)


def chosen_plan(task_id: str) -> Plan:
    """Read the menu's choices. Raises ``BadInputError`` if they cannot be run."""

    def chosen(name: str, default: Any = "") -> Any:
        return st.session_state.get(_key(task_id, name)) or default

    mode, call, change = chosen("mode"), chosen("call"), chosen("change", "none")
    plan = Plan(model="live" if mode == "live" else "recorded", on_miss=chosen("miss", "stop"))
    if mode == "from_step":
        plan["from_step"] = chosen("from", 0)
    if change == "set":
        if not chosen("value").strip():
            raise BadInputError("Under “What if…”, type the result that the call should return.")
        plan["results"] = [{"step": call, "value": parse_value(chosen("value"))}]
    elif change != "none":
        fault, code = Fault(type=change, step=call), chosen("code").strip()
        plan["faults"] = [fault | {"code": code} if change == "error" and code else fault]
    return plan


def _key(task_id: str, name: str) -> str:
    """It holds the task id, so a choice made for one task never applies to another."""
    return f"what-if-{name}-{task_id}"


def _tool_calls(task: Task) -> dict[str, str]:
    """Labels by step id."""
    numbers = step_numbers(task["steps"])
    calls = [
        s for s in own_steps(task["steps"]) if hook_of(s) == "tool" and s["step_id"] in numbers
    ]
    return {
        step["step_id"]: f"Step {numbers[step['step_id']]}: {step.get('tool_name', '')}"
        for step in calls[:_MOST_CALLS]
    }
