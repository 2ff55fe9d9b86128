"""The previous and the next task, in the list that the reader came from."""

from dataclasses import replace
from datetime import timedelta

from steptrace.times import from_iso, to_iso
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.service import Selection, Service, Sort
from steptrace_analysis.contract.task import TaskSummary
from steptrace_dashboard.shell.links import Param, task_link
from steptrace_dashboard.widgets.nodes import Node, el

_WINDOW = 500


def neighbour_links(
    service: Service, task: TaskSummary, selection: Selection, sort: Sort, context: dict[str, Param]
) -> Node:
    try:
        before, after = _neighbours(service, task, selection, sort)
    except BadInputError:
        before = after = None  # A mistyped period must not hide the task.

    def button(label: str, task_id: str | None, key: str) -> Node:
        if task_id is None:
            return el("span.chip.disabled", label)
        href = task_link(task_id, None, **context)
        return el("a.chip", label, href=href, data_key=key, title=f"Key: {key}")

    return el("span.row", button("‹ Previous task", before, "["), button("Next task ›", after, "]"))


def _neighbours(
    service: Service, task: TaskSummary, selection: Selection, sort: Sort
) -> tuple[str | None, str | None]:
    def ids(within: Selection, order: Sort, limit: int) -> list[str]:
        return [t["task_id"] for t in service.find_tasks(within, sort=order, limit=limit)["tasks"]]

    # In time order the search can start at the task, however far down the list it is.
    just_after = to_iso(from_iso(task["started_at"]) + timedelta(microseconds=1))
    window = replace(selection, until=just_after) if sort == "newest" else selection
    listed = ids(window, sort, 2 if sort == "newest" else _WINDOW)
    if sort == "newest" and listed[:1] != [task["task_id"]]:
        listed = ids(window, sort, _WINDOW)  # Tasks imported without times start together.
    if task["task_id"] not in listed:
        return None, None
    index = listed.index(task["task_id"])
    before = listed[:index]
    if not before and sort == "newest":
        before = ids(replace(selection, since=just_after), "oldest", 1)
    return next(reversed(before), None), next(iter(listed[index + 1 :]), None)
