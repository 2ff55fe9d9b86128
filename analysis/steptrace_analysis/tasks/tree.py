"""A task's steps as a tree, numbered and folded the same on a page and in the terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from steptrace.event import Step
from steptrace.event.facts import (
    by_decorator,
    has_failed,
)


def tree_order(steps: Sequence[Step]) -> Iterator[tuple[Step, int | None]]:
    """Depth first, each with its parent's position. Orphans and cycles hang from the top."""
    known = {step["step_id"] for step in steps}
    children: dict[str | None, list[Step]] = defaultdict(list)
    for step in steps:
        children[step["parent_id"] if step.get("parent_id") in known else None].append(step)
    placed: set[str] = set()
    for top in (*children[None], *steps):
        stack: list[tuple[Step, int | None]] = [(top, None)]
        while stack:
            step, parent = stack.pop()
            if step["step_id"] not in placed:
                stack += [(child, len(placed)) for child in children[step["step_id"]][::-1]]
                placed.add(step["step_id"])
                yield step, parent


def is_plumbing(step: Step, parent: Step | None, has_failed_child: bool) -> bool:
    """A span is worth a row when an agent starts or an error arises there."""
    if step["kind"] != "span" or parent is None or by_decorator(step):
        return False
    starts_agent = "agent_id" in step and step["agent_id"] != parent.get("agent_id")
    return not starts_agent and (has_failed_child or not has_failed(step))
