"""Short texts for a step, its error and its state, the same wherever they are shown."""

from typing import Any

from steptrace.event import Step
from steptrace.event.facts import model_name
from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_analysis.wording.formats import one_line

_STATE_NAMES = ("phase", "state", "status", "stage", "node", "name")


def step_label(step: Step) -> str:
    """What the step did: its tool, its model, its choice or its name."""
    if "tool_name" in step:
        return step["tool_name"]
    if step.get("kind") == "model":
        return model_name(step) or step.get("name") or "model"
    if "selected" in step:
        return one_line(as_text(step["selected"]), 60)
    return step.get("name") or step.get("kind", "step")


def gist(value: Any, limit: int = 120) -> str:
    """The start of a value on one line, and of an object without JSON's braces and quotes."""
    value = parse_if_json(value) if isinstance(value, str) and len(value) < 20_000 else value
    if not isinstance(value, dict):
        return one_line(as_text(value), limit)
    text = ""
    for key, item in value.items():
        if len(text) > limit:
            break
        text += f", {key}: {one_line(as_text(item), limit)}"
    return one_line(text[2:], limit)


def error_text(step: Step, limit: int = 100) -> str:
    """A failed step's code and the start of its message, with neither said twice."""
    code = one_line(step.get("error_code") or step.get("error_type") or "", limit)
    message = one_line(step.get("error_message", ""), limit).rstrip(".。")
    message = message.removeprefix("Error: ")
    if code.lower() in message.lower():
        return message or "no error text"
    return code if message in code else f"{code}: {message}"


def state_text(state: Any) -> str:
    """A state by its name when it has one, such as ``drafted`` for ``{"phase": "drafted", …}``."""
    if isinstance(state, dict):
        names = (state[key] for key in _STATE_NAMES if isinstance(state.get(key), str))
        state = next(names, without_budget(state))
    return gist(state, 60) or as_text(state)


def without_budget(state: Any) -> Any:
    """A budget that is kept in the state runs down whether or not the task advances."""
    if isinstance(state, dict) and "budget" in state:
        return {key: value for key, value in state.items() if key != "budget"}
    return state
