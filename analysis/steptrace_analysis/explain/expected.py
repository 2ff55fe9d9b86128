"""Suspects from the actions and answers that a score or a benchmark's file says were due."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from steptrace_analysis.comparing.jsondiff import Change
from steptrace_analysis.comparing.meaning import differences
from steptrace_analysis.explain.pairing import pair
from steptrace_analysis.explain.phrases import call_text, changes_text, missing, suspect, value_text
from steptrace_analysis.explain.runs import Call, Run
from steptrace_analysis.explain.shapes import Suspect
from steptrace_analysis.jsontext import parse_if_json
from steptrace_analysis.tasks.verbs import name_writes

EXPECTED_ACTIONS = "expected_actions"
"""The name of a score, or of an attribute of the task's step."""


class _Action(NamedTuple):
    tool: str
    arguments: Any


def from_expectations(run: Run) -> list[Suspect]:
    about = next((s.get("attributes", {}) for s in run.steps if s["kind"] == "task"), {})
    stated = _stated(run, about)
    actions = list(filter(None, map(_action, stated or ())))
    found = [] if stated is None else list(_from_writes(run, actions))
    found += [*_left_to_the_user(run, about), *_untold(run, about)]
    if found or run.task["success"] is not False:
        return found
    # A look-up or a hand-over may be listed and yet be optional, so it is the last resort.
    called = {call.tool for call in run.calls}
    left_out = dict.fromkeys(action.tool for action in actions if action.tool not in called)
    return [missing(run, tool, None, "it is expected", "expected") for tool in left_out]


def _from_writes(run: Run, actions: list[_Action]) -> Iterator[Suspect]:
    reads = {call.tool for call in run.calls if not call.may_write}
    writes = {call.tool for call in run.calls if call.step.get("side_effect")}
    writes |= {a.tool for a in actions if a.tool not in reads and name_writes(a.tool) is not False}
    made = [call for call in run.actions if call.tool in writes]
    wrong, lacking = pair(made, [action for action in actions if action.tool in writes], _differ)
    for call, nearest in wrong.items():
        yield _wrong(call, nearest)
    for tool, arguments in lacking:
        yield missing(run, tool, arguments, "it is expected", "expected", likely=True)


def _untold(run: Run, about: dict[str, Any]) -> Iterator[Suspect]:
    for answer in _list(about, "info", "task", "outputs") or []:
        if str(answer).lower() not in run.replies.lower().replace(",", ""):
            message = f"Never told the user {value_text(answer)}, which is expected."
            due = run.last_step_id, None
            yield suspect("wrong_answer", due, message, "expected", likely=True)


def _stated(run: Run, about: dict[str, Any]) -> list[Any] | None:
    """Ours, then tau-bench's, then tau2-bench's."""
    scores = {score["name"]: score["value"] for score in run.task["scores"]}
    own = _list(about | scores, EXPECTED_ACTIONS)
    if own is not None or (own := _list(about, "info", "task", "actions")) is not None:
        return own
    checks = _list(about, "reward_info", "action_checks")
    return checks and [check.get("action") for check in checks if isinstance(check, dict)]


def _list(value: Any, *path: str) -> list[Any] | None:
    for key in path:
        value = parse_if_json(value.get(key)) if isinstance(value, dict) else None
    return value if isinstance(value, list) else None


def _action(stated: Any) -> _Action | None:
    match stated:
        case str(tool):
            return _Action(tool, {})
        case {"requestor": "user"}:
            return None
        case {"name": str(tool)} | {"tool": str(tool)} | {"tool_name": str(tool)}:
            names = ("arguments", "kwargs", "args", "tool_args")
            arguments = parse_if_json(next((stated[name] for name in names if name in stated), {}))
            if isinstance(only := stated.get("compare_args"), list) and isinstance(arguments, dict):
                arguments = {name: value for name, value in arguments.items() if name in only}
            return _Action(tool, arguments)
    return None


def _differ(action: _Action, call: Call) -> list[Change]:
    """An argument that is not stated may be anything. An item too many in a list may not."""
    if call.arguments is None:
        return []
    changes = differences(action.arguments, call.arguments, wording=True)
    return [change for change in changes if "before" in change or change["path"].endswith("]")]


def _wrong(call: Call, nearest: tuple[_Action, list[Change]] | None) -> Suspect:
    if nearest is None:
        message = f"Called {call_text(call.tool, call.arguments)}, which is not expected."
        return suspect("wrong_action", call, message, "expected", likely=True)
    action, changes = nearest
    message = f"Called {call.tool} {changes_text(changes, 'expected:')}."
    return suspect(
        "wrong_action", call, message, "expected", likely=True, arguments=action.arguments
    )


def _left_to_the_user(run: Run, about: dict[str, Any]) -> Iterator[Suspect]:
    """In tau2-bench the agent also has to talk the user through actions on their own device."""
    for check in _list(about, "reward_info", "action_checks") or []:
        match check:
            case {"action": {"requestor": "user", "name": str(tool)}, "action_match": False}:
                message = f"Never got the user to do {tool}, which is expected."
                due = run.last_step_id, tool
                yield suspect("missing_action", due, message, "expected", likely=True)
