"""A LangGraph thread's state before the recorded turn, as the spans of its nodes show it."""

from collections.abc import Container, Sequence
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import note
from steptrace_analysis.jsontext import parse_if_json


def state_before(steps: Sequence[Step], nodes: Container[str] | None = None) -> dict[str, Any]:
    """Of the first graph that went on from a checkpoint, among those that have these nodes."""
    by_id = {step["step_id"]: step for step in steps}
    for step in steps:
        facts, graph = _metadata(step), by_id.get(step.get("parent_id", ""))
        node, number = facts.get("langgraph_node"), facts.get("langgraph_step")
        if not (graph and node) or "langgraph_node" in _metadata(graph):
            continue
        if nodes is None or node in nodes:
            own = [step for step in steps if step.get("parent_id") == graph["step_id"]]
            # A new thread's first node runs in step 1.
            return _untouched(graph, own) if isinstance(number, int) and number > 1 else {}
    return {}


def _metadata(step: Step) -> dict[str, Any]:
    found = parse_if_json(note(step, "metadata"))
    return found if isinstance(found, dict) else {}


def _payload(step: Step, field: str) -> Any:
    if field in step.get("truncated", {}):
        return None
    return parse_if_json(note(step, f"stated.{field}") or step.get(field))


def _untouched(graph: Step, nodes: Sequence[Step]) -> dict[str, Any]:
    """A node may read only some keys, so each comes from the first that saw it unwritten."""
    state: dict[str, Any] = {}
    written: set[str] = set()
    runs = [(_payload(node, "input"), _payload(node, "output")) for node in nodes]
    for seen, output in [*runs, (_payload(graph, "output"), None)]:
        if isinstance(seen, dict):
            state = {name: value for name, value in seen.items() if name not in written} | state
        for update in output if isinstance(output, list) else [output]:
            if isinstance(update, dict):
                written.update((update["update"] or ()) if "goto" in update else update)
    given = _payload(graph, "input")
    if not isinstance(given, dict):  # OpenInference records a lone text without its key.
        given = {k: given for k, v in state.items() if v == given or k == "messages"}
    for name in given.keys() & state.keys():
        if (value := _less(state.pop(name), given[name])) is not None:
            state[name] = value
    return state


def _less(total: Any, added: Any) -> Any:
    """Undoes the usual reducers. Where there is none, the input overwrites the result anyway."""
    if total == added:
        return None
    if isinstance(total, list):
        return total[: len(total) - (len(added) if isinstance(added, list) else 1)]
    if isinstance(total, str) and isinstance(added, str):
        return total.removesuffix(added)
    if isinstance(total, int | float) and isinstance(added, int | float):
        return total - added
    return total
