"""One lane for each agent of a task, showing who had the work when."""

from itertools import groupby

from steptrace.event.facts import has_failed, is_counted
from steptrace_analysis.contract.task import Task
from steptrace_analysis.wording.formats import count
from steptrace_analysis.wording.labels import step_label
from steptrace_dashboard.shell.links import Param, task_link
from steptrace_dashboard.widgets.nodes import Node, el, muted

_MOST_MARKS = 200


def lanes(task: Task, context: dict[str, Param]) -> Node | None:
    """``None`` for a task with one agent. In a long task a mark stands for several steps."""
    steps = [step for step in task["steps"] if is_counted(step)]
    places: dict[str, list[int]] = {}
    for index, step in enumerate(steps):
        places.setdefault(step.get("agent_id", ""), []).append(index)
    if len(places.keys() - {""}) < 2:
        return None
    slots = min(len(steps), _MOST_MARKS)

    def mark(slot: int, indexes: list[int]) -> Node:
        index = next((i for i in indexes if has_failed(steps[i])), indexes[0])
        step = steps[index]
        return el(
            "a.failed" if has_failed(step) else "a",
            step_label(step) if slots <= 16 else None,
            href=task_link(task["task_id"], step["step_id"], **context),
            title=f"Step {index + 1}: {step_label(step)}",
            data_kind=step["kind"],
            style=f"left:{slot / slots:.3%};width:{1 / slots:.3%}",
        )

    def lane(agent: str, indexes: list[int]) -> list[Node]:
        by_slot = groupby(indexes, lambda index: index * slots // len(steps))
        name = el("div.clip", agent or "no agent", " ", muted(count(len(indexes), "step")))
        return [name, el("div.lane", [mark(slot, list(group)) for slot, group in by_slot])]

    return el("div.lanes", [lane(agent, indexes) for agent, indexes in places.items()])
