"""The choice of mode and what-if beside the Replay button."""

from collections.abc import Callable

import streamlit as st

from steptrace_analysis.errors import BadInputError
from steptrace_analysis.task import Task
from steptrace_replay import Fault, Plan
from steptrace_replay.options import parse_value
from steptrace_replay.steps import hook_of, own_steps, step_numbers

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


def plan_menu(task: Task) -> Callable[[], Plan]:
    """Draw the menu. What it returns reads the choices, and raises if they cannot be run.

    Running a tool for real, or opening a host, is left to the command line.
    """
    # Keys hold the task id, so a choice made for one task never applies to another.
    key = f"replay-{task['task_id']}"
    calls = _tool_calls(task)
    chosen = (st.session_state.get(f"{key}-{name}") for name in ("mode", "change", "miss"))
    plain = set(chosen) <= {None, "recorded", "none", "stop"}
    start, call, change, text = 0, None, "none", ""
    with st.popover("What if…" if plain else "What if… (on)", key=f"{key}-menu"):
        mode = st.radio(
            "Model",
            list(_MODES),
            format_func=_MODES.__getitem__,
            key=f"{key}-mode",
            horizontal=True,
        )
        if mode != "recorded":
            st.caption("Calls the real model with the server's keys, and costs money.")
        if mode == "from_step":
            start = st.number_input("Last recorded step", 0, task["step_count"], key=f"{key}-from")
        if calls:
            # A select box shows its options as plain text, so a tool's name is safe here.
            call = st.selectbox(
                "Tool call", list(calls), format_func=calls.__getitem__, key=f"{key}-call"
            )
            change = st.selectbox(
                "What happens to it",
                list(_CHANGES),
                format_func=_CHANGES.__getitem__,
                key=f"{key}-change",
            )
        if change == "set":
            text = st.text_area("Result, as JSON or text", key=f"{key}-value")
        elif change == "error":
            text = st.text_input("Error code", placeholder="UNAVAILABLE", key=f"{key}-code")
        miss = st.radio(
            "A call that was never recorded",
            list(_MISSES),
            format_func=_MISSES.__getitem__,
            key=f"{key}-miss",
            horizontal=True,
        )

    def read() -> Plan:
        plan = Plan(model="live" if mode == "live" else "recorded", on_miss=miss)  # type: ignore[typeddict-item]
        if mode == "from_step":
            plan["from_step"] = start
        if call and change == "set":
            if not text.strip():
                raise BadInputError("Type the result that the call should return.")
            plan["results"] = [{"step": call, "value": parse_value(text)}]
        elif call and change != "none":
            fault = Fault(type=change, step=call)  # type: ignore[typeddict-item]
            plan["faults"] = [fault | {"code": text.strip()} if text.strip() else fault]
        return plan

    return read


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
