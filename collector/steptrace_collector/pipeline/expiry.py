"""A task's source records without their payloads, from which the same figures are derived."""

from collections.abc import Iterator
from typing import Any, cast

from steptrace.event import Step, notes
from steptrace.event.fields import with_privacy
from steptrace.redaction.content import label
from steptrace_analysis.contract.records import Record
from steptrace_analysis.contract.task import Task
from steptrace_analysis.jsontext import dumps
from steptrace_analysis.tasks.verbs import name_writes
from steptrace_analysis.tasks.writes import Tools

_KEY, _VALUE = "steptrace.payloads", "expired"
MARK = f"{_KEY}={_VALUE}"

_EXPIRED = "(expired)"
# A budget is free in form, though figures are never grouped by it.
_PAYLOADS = {*with_privacy("content"), "budget"} - {"error_message", "attributes"}
_KEPT = (notes.STATED_TERMINAL, notes.SHADOW)
"""Outcomes and findings depend on these attributes."""


def without_payloads(task: Task) -> Iterator[Record]:
    """The assembled steps become step events, since spans without content would map differently."""
    tools = Tools(task["steps"])
    for step in task["steps"]:
        body = _stripped(step, tools)
        untimed = "started_at" not in body
        received_at = step["started_at"] if untimed else None
        trace_id = step.get("trace_id")
        link = trace_id if trace_id != task["task_id"] else None
        yield Record("step", task["task_id"], step["step_id"], body, link, received_at)
    for score in task["scores"]:
        kept = {name: value for name, value in score.items() if name != "comment"}
        if (cause := score.get("cause")) and label(cause) != cause:
            del kept["cause"]
        yield Record("score", task["task_id"], score["score_id"], kept)


def _stripped(step: Step, tools: Tools) -> dict[str, Any]:
    body = cast("dict[str, Any]", step.copy())
    body.pop("sources", None)
    # These were derived from the price list, the clock or other fields, and will be again.
    again = {"cost_usd", "started_at", "side_effect"}.intersection(body.get("derived", ()))
    for name in again:
        del body[name]
    body["derived"] = [name for name in body.get("derived", ()) if name not in again]
    guess = tools.guess(step) if "side_effect" in again else None
    if guess not in (None, name_writes(step.get("tool_name", ""))):
        # The guess rests on the tool's annotations or description, which are about to go.
        body |= {"side_effect": guess, "derived": [*body["derived"], "side_effect"]}
    sizes = {name: len(dumps(body.pop(name))) for name in sorted(_PAYLOADS & body.keys())}
    if sizes:
        body["truncated"] = sizes | body.get("truncated", {})
    if "error_message" in body:  # That the step failed is a figure, so the field stays.
        body["error_message"] = _EXPIRED
    # A reason that was inferred is the start of an error's text. One that was stated may be.
    reason = body.get("terminal_reason")
    if reason and ("terminal_reason" in body["derived"] or label(reason) != reason):
        body["terminal_reason"] = body.get("error_code") or body.get("error_type") or _EXPIRED
    noted = step.get("attributes", {})
    body["attributes"] = {name: noted[name] for name in _KEPT if name in noted} | {_KEY: _VALUE}
    return body
