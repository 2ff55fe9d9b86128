"""The steps of a task as a forest, and the few facts about a step that every pass needs."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, cast

from steptrace.event import Step


class Tree:
    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps
        self.by_id = {step["step_id"]: step for step in steps}
        self.top_down: list[Step] = []
        """Every step, after its parent."""
        placed: set[str] = set()
        for step in steps:
            if step.get("parent_id") in placed and step["step_id"] not in placed:
                placed.add(step["step_id"])
                self.top_down.append(step)
            else:
                self._place(step, placed)
        self.parent_ids = {step.get("parent_id") for step in steps}

    def parent(self, step: Step) -> Step | None:
        return self.by_id.get(step.get("parent_id", ""))

    def ancestors(self, step: Step) -> Iterator[Step]:
        ancestor = self.parent(step)
        while ancestor is not None:
            yield ancestor
            ancestor = self.parent(ancestor)

    def _place(self, first: Step, placed: set[str]) -> None:
        path: dict[str, Step] = {}
        step: Step | None = first
        while step is not None and step["step_id"] not in placed:
            if step["step_id"] in path:
                # The parents form a cycle. Break it, and start again from the same step.
                set_aside(step, "parent_id")
                path, step = {}, first
                continue
            path[step["step_id"]] = step
            step = self.parent(step)
        placed.update(path)
        self.top_down += reversed(path.values())


def has_mark(step: Step, mark: str) -> bool:
    return mark in step.get("attributes", ())


def interval(step: Step) -> tuple[float, float]:
    """When the step started and ended, in seconds."""
    start = datetime.fromisoformat(step["started_at"]).timestamp() if "started_at" in step else 0.0
    return start, start + step.get("latency_ms", 0) / 1000


def by_name(step: Step) -> dict[str, Any]:
    """The same step, for the few places that change a field whose name is not a literal."""
    return cast(dict[str, Any], step)


def derive(step: Step, field: str, value: Any) -> None:
    """Set a field that the sender did not state."""
    by_name(step)[field] = value
    if field not in step.get("derived", ()):
        step["derived"] = [*step.get("derived", ()), field]


def set_aside(step: Step, *fields: str) -> None:
    """Move fields to ``attributes``, where they stay visible and count for nothing."""
    stated = {f"stated.{field}": by_name(step).pop(field) for field in fields if field in step}
    if stated:
        step["attributes"] = stated | step.get("attributes", {})
        if "derived" in step:
            step["derived"] = [field for field in step["derived"] if field not in fields]
            if not step["derived"]:
                del step["derived"]


def add_sources(step: Step, *others: Step, span_only: bool = False) -> None:
    """``span_only`` takes each other step's own span, and not the records that it drew on."""
    most = 1 if span_only else None
    keys = [*step.get("sources", ()), *(k for s in others for k in s.get("sources", [])[:most])]
    step["sources"] = list(dict.fromkeys(keys))
