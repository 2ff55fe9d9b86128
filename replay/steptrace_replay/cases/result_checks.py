"""Expectations about how a run ended, what it said, and what it took."""

from collections.abc import Iterator
from typing import get_args

from steptrace.event import Step
from steptrace.event.facts import is_counted
from steptrace.policy.history import costs_money
from steptrace.yamlfile import Node
from steptrace_analysis.contract.task import FindingType, Task
from steptrace_analysis.tasks.totals import known_cost
from steptrace_analysis.wording.formats import count, money
from steptrace_analysis.wording.labels import state_text
from steptrace_replay.cases.expectation import Expectation
from steptrace_replay.cases.patterns import value_text
from steptrace_replay.recorded.said import contains, said_in

LIVE_COST = "steptrace.live_cost_usd"
"""On a model turn from a case: what its tokens would cost, or null if that is not known."""
HELD = "steptrace.held"
"""On a step whose output was redacted: which of the case's texts it held before."""


def _endings(task: Task) -> list[str]:
    """The outcome, the terminal reason and the last state."""
    states = [
        step.get(name)
        for step in task["steps"]
        for name in ("state_before", "state_after")
        if name in step
    ]
    said = [task["outcome"], task["terminal_reason"], *map(state_text, states[-1:])]
    return list(dict.fromkeys(filter(None, said)))


def _ends_as(task: Task, names: tuple[str, ...]) -> bool:
    return not {name.casefold() for name in names}.isdisjoint(map(str.casefold, _endings(task)))


def _ending(task: Task) -> str:
    return f"ended as {' / '.join(_endings(task))}"


def final_state(node: Node) -> Iterator[Expectation]:
    if names := node.texts():
        wanted = f"ends as {' or '.join(names)}"
        yield Expectation.at(node, wanted, lambda t: None if _ends_as(t, names) else _ending(t))


def must_not_end_as(node: Node) -> Iterator[Expectation]:
    if names := node.texts():
        wanted = f"does not end as {' or '.join(names)}"
        yield Expectation.at(node, wanted, lambda t: _ending(t) if _ends_as(t, names) else None)


def _response(node: Node, *, present: bool) -> Iterator[Expectation]:
    for text in node.texts():

        def test(task: Task, text: str = text) -> str | None:
            output, steps = _said(task)
            # With nothing to look at, even the negation fails: it could never do so otherwise.
            if output is None:
                return "there was no response"
            shown = contains(output, text)
            hidden = any(text in step.get("attributes", {}).get(HELD, ()) for step in steps)
            if (shown or hidden) == present:
                return None
            how = "in the redacted part of " if hidden and not shown else ""
            return f"it was {how}{value_text(output, 300)}"

        verb = "contains" if present else "does not contain"
        wanted = f"the response {verb} {value_text(text)}"
        yield Expectation(node.key, node.line, wanted, test, looks_for=text)


def _said(task: Task) -> tuple[object, list[Step]]:
    """The task's output or, if it has none, all that its model said; and the steps that hold it."""
    if (output := task["output"]) is not None:
        return output, [step for step in task["steps"] if step.get("output") == output]
    turns = [step for step in task["steps"] if step["kind"] == "model"]
    return "\n".join(str(words) for words in map(said_in, turns) if words) or None, turns


def response_should_contain(node: Node) -> Iterator[Expectation]:
    return _response(node, present=True)


def response_should_not_contain(node: Node) -> Iterator[Expectation]:
    return _response(node, present=False)


def max_steps(node: Node) -> Iterator[Expectation]:
    limit = node.whole()

    def test(task: Task) -> str | None:
        return f"took {task['step_count']:,}" if task["step_count"] > limit else None

    yield Expectation.at(node, f"takes at most {count(limit, 'step')}", test, holds_throughout=True)


def max_cost_usd(node: Node) -> Iterator[Expectation]:
    limit = node.amount()

    def test(task: Task) -> str | None:
        costs = [
            step.get("attributes", {}).get(LIVE_COST, step.get("cost_usd"))
            for step in task["steps"]
            if is_counted(step) and (costs_money(step) or LIVE_COST in step.get("attributes", {}))
        ]
        if (spent := known_cost(costs) or 0) > limit:
            return f"cost {money(spent)}"
        unknown = costs.count(None)
        return f"the cost of {count(unknown, 'model call')} is not known" if unknown else None

    yield Expectation.at(node, f"costs at most {money(limit)}", test)


def no_findings(node: Node) -> Iterator[Expectation]:
    known = get_args(FindingType)
    if isinstance(node.value, bool):
        types, wanted = list(known) if node.value else [], "has no findings"
    else:
        types = [item.choice(known) for item in node.items()]
        wanted = f"has no {' or '.join(types)}"

    def test(task: Task) -> str | None:
        return " ".join(f["message"] for f in task["findings"] if f["type"] in types) or None

    if types:
        yield Expectation.at(node, wanted, test)
