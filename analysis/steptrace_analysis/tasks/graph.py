"""A task as a graph: its state transitions or, when it has no states, its path through tools."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from typing_extensions import TypedDict

from steptrace.event import Step
from steptrace.event.facts import has_failed, is_tool_call
from steptrace_analysis.wording.labels import state_text, step_label


class Node(TypedDict):
    id: str
    label: str
    visits: int
    first: bool
    last: bool


class Edge(TypedDict):
    source: str
    target: str
    label: str
    """The action that led from one state to the other; empty between tools."""
    count: int
    failures: int
    step_ids: list[str]


class Graph(TypedDict):
    of: Literal["states", "tools"]
    nodes: list[Node]
    """In the order in which they were first reached. Empty when there is nothing to draw."""
    edges: list[Edge]


Move = tuple[str, str, str, Step]

_START = "(start)"


def transition_graph(steps: Sequence[Step]) -> Graph:
    """States that share a name, such as the same ``phase``, are one node."""
    moves = list(_state_moves(steps))
    of: Literal["states", "tools"] = "states" if moves else "tools"
    moves = moves or list(_tool_moves(steps))
    ids: dict[str, str] = {}
    visits: Counter[str] = Counter()
    edges: dict[tuple[str, str, str], Edge] = {}
    position = None
    for source, target, label, step in moves:
        visits.update([target] if source == position else [source, target])
        position = target
        ends = [ids.setdefault(name, f"n{len(ids)}") for name in (source, target)]
        edge = edges.setdefault(
            (source, target, label),
            Edge(source=ends[0], target=ends[1], label=label, count=0, failures=0, step_ids=[]),
        )
        edge["count"] += 1
        edge["failures"] += has_failed(step)
        edge["step_ids"].append(step["step_id"])
    nodes = [
        Node(id=id_, label=name, visits=visits[name], first=id_ == "n0", last=name == position)
        for name, id_ in ids.items()
    ]
    return Graph(of=of, nodes=nodes, edges=list(edges.values()))


def _state_moves(steps: Sequence[Step]) -> Iterator[Move]:
    """A state that a step leaves out is taken from its neighbour."""
    stateful = [step for step in steps if "state_before" in step or "state_after" in step]
    state = _START
    for index, step in enumerate(stateful):
        before = state_text(step["state_before"]) if "state_before" in step else state
        following = stateful[min(index + 1, len(stateful) - 1)]
        if "state_after" in step:
            state = state_text(step["state_after"])
        elif "state_before" in following:
            state = state_text(following["state_before"])
        else:
            state = before
        yield before, state, step_label(step), step


def _tool_moves(steps: Sequence[Step]) -> Iterator[Move]:
    previous = _START
    for step in steps:
        if "tool_name" in step and is_tool_call(step):
            yield previous, step["tool_name"], "", step
            previous = step["tool_name"]
