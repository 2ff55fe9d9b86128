"""The steps of a task as a forest, and the few facts about a step that every pass needs."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, cast

from steptrace.event import has_failed
from steptrace_collector.conventions import marks

Draft = dict[str, Any]
"""A step being worked on, whose fields are reached by name."""


class Tree:
    def __init__(self, steps: list[Draft]) -> None:
        self.steps = steps
        self.by_id = {step["step_id"]: step for step in steps}
        self.top_down: list[Draft] = []
        """Every step, after its parent."""
        placed: set[str] = set()
        for step in steps:
            if step.get("parent_id") in placed and step["step_id"] not in placed:
                placed.add(step["step_id"])
                self.top_down.append(step)
            else:
                self._place(step, placed)
        self.parent_ids = {step.get("parent_id") for step in steps}

    def parent(self, step: Draft) -> Draft | None:
        return self.by_id.get(step.get("parent_id"))

    def ancestors(self, step: Draft) -> Iterator[Draft]:
        ancestor = self.parent(step)
        while ancestor is not None:
            yield ancestor
            ancestor = self.parent(ancestor)

    def _place(self, first: Draft, placed: set[str]) -> None:
        path: dict[str, Draft] = {}
        step: Draft | None = first
        while step is not None and step["step_id"] not in placed:
            if step["step_id"] in path:
                # Parents in a circle: cut it, and start again from the same step.
                set_aside(step, "parent_id")
                path, step = {}, first
                continue
            path[step["step_id"]] = step
            step = self.parent(step)
        placed.update(path)
        self.top_down += reversed(path.values())


def is_span(step: Draft) -> bool:
    """Whether the step came from OpenTelemetry, as opposed to a step event."""
    return marks.KIND in step.get("attributes", ())


def has_mark(step: Draft, mark: str) -> bool:
    return mark in step.get("attributes", ())


failed = cast(Callable[[Draft], bool], has_failed)


def interval(step: Draft) -> tuple[float, float]:
    """When the step started and ended, in seconds."""
    start = datetime.fromisoformat(step["started_at"]).timestamp() if "started_at" in step else 0.0
    return start, start + step.get("latency_ms", 0) / 1000


def derive(step: Draft, field: str, value: Any) -> None:
    """Set a field that the sender did not state."""
    step[field] = value
    if field not in step.get("derived", ()):
        step["derived"] = [*step.get("derived", ()), field]


def set_aside(step: Draft, *fields: str) -> None:
    """Move fields to ``attributes``, where they stay visible and count for nothing."""
    stated = {f"stated.{field}": step.pop(field) for field in fields if field in step}
    if stated:
        step["attributes"] = stated | step.get("attributes", {})
        if "derived" in step:
            step["derived"] = [field for field in step["derived"] if field not in fields]
            if not step["derived"]:
                del step["derived"]


def add_sources(step: Draft, *others: Draft) -> None:
    keys = [key for source in (step, *others) for key in source.get("sources", ())]
    step["sources"] = list(dict.fromkeys(keys))
