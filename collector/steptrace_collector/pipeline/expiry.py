"""A task's source records without their payloads, from which the same figures are derived."""

from collections.abc import Iterator
from typing import Any, cast

from steptrace.event import Step
from steptrace_analysis.jsontext import dumps
from steptrace_analysis.records import Record
from steptrace_analysis.task import Task

_KEY, _VALUE = "steptrace.payloads", "expired"
MARK = f"{_KEY}={_VALUE}"

_PAYLOADS = (
    *("input", "output", "tool_args", "tool_result", "tool_receipt"),
    *("state_before", "state_after", "budget", "reason_summary", "policy_reason"),
)


def without_payloads(task: Task) -> Iterator[Record]:
    """The assembled steps become step events, since spans without content would map differently."""
    for step in task["steps"]:
        body = _stripped(step)
        untimed = "started_at" not in body
        received_at = step["started_at"] if untimed else None
        trace_id = step.get("trace_id")
        link = trace_id if trace_id != task["task_id"] else None
        yield Record("step", task["task_id"], step["step_id"], body, link, received_at)
    for score in task["scores"]:
        kept = {name: value for name, value in score.items() if name != "comment"}
        yield Record("score", task["task_id"], score["score_id"], kept)


def _stripped(step: Step) -> dict[str, Any]:
    body = cast("dict[str, Any]", step.copy())
    body.pop("sources", None)
    # What a price list, the clock or the fields gave is left for them to give again.
    again = {"cost_usd", "started_at", "side_effect"}.intersection(body.get("derived", ()))
    for name in again:
        del body[name]
    body["derived"] = [name for name in body.get("derived", ()) if name not in again]
    sizes = {name: len(dumps(body.pop(name))) for name in _PAYLOADS if name in body}
    if sizes:
        body["truncated"] = sizes | body.get("truncated", {})
    if "error_message" in body:
        body["error_message"] = "(expired)"
    body["attributes"] = {_KEY: _VALUE}
    return body
