"""Where a replayed run decided otherwise than its original."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import by_decorator
from steptrace.hashing import canonical_json
from steptrace_analysis.comparing.alignment import align
from steptrace_analysis.comparing.jsondiff import diff_values
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.wording.formats import one_line
from steptrace_replay.contract.result import Divergence
from steptrace_replay.recorded.wording import describe, divergence_at

_STATE = ("state_before", "state_after")
# Not the reason, which is prose, nor the budget, which often holds the time left.
_FIELDS = ("selected", "candidates", "policy_result", "approval_result", *_STATE)


def _decision(step: Step) -> dict[str, Any]:
    """What the agent's code stated. A model's choice is compared as the calls that follow it."""
    if step.get("kind") in ("model", "handoff") and (not by_decorator(step) and _is_traced(step)):
        return {}
    if step.get("kind") == "approval" and step.get("replayed"):  # The answer is the recording's.
        return {}
    stated = step.keys() - set(step.get("derived", ()))
    return {name: value for name, value in step.items() if name in _FIELDS and name in stated}


def _is_traced(step: Step) -> bool:
    """From a span, a transcript or the model endpoint, as opposed to a block of the SDK."""
    return "name" in step or "output" in step or "replayed" in step or "request_model" in step


def changed_decisions(
    before: Sequence[Step], after: Sequence[Step], parallel: bool, stopped: bool, unended: bool
) -> Iterator[Divergence]:
    old, new = ([step for step in steps if _decision(step)] for steps in (before, after))
    for recorded, made in _unequal(old, new, parallel):
        if recorded is not None and made is not None:
            yield from _changed_decision(recorded, made)
        elif recorded is not None and not stopped:
            message = f"The agent left out the decision {_choice(recorded)}."
            yield divergence_at("decision", message, recorded, None)
        elif made is not None and not unended:
            message = f"The agent made the new decision {_choice(made)}."
            yield divergence_at("decision", message, None, made["step_id"])


def _unequal(
    old: list[Step], new: list[Step], parallel: bool
) -> Iterator[tuple[Step | None, Step | None]]:
    """The decisions with no equal on the other side, each with the one that took its place."""
    old_keys, new_keys = ([canonical_json(_decision(s)) for s in side] for side in (old, new))
    if parallel:
        waiting: dict[str, deque[Step]] = defaultdict(deque)
        for key, step in zip(old_keys, old, strict=True):
            waiting[key].append(step)
        extra = [
            step
            for key, step in zip(new_keys, new, strict=True)
            if not (waiting[key] and waiting[key].popleft())
        ]
        left = {step["step_id"] for steps in waiting.values() for step in steps}
        yield from zip_longest([step for step in old if step["step_id"] in left], extra)
        return
    for unpaired, group in groupby(align(old_keys, new_keys), lambda pair: None in pair):
        gap = list(group) if unpaired else []
        gone, come = (
            [old[i] for i, _ in gap if i is not None],
            [new[j] for _, j in gap if j is not None],
        )
        yield from zip_longest(gone, come)


def _changed_decision(recorded: Step, made: Step) -> Iterator[Divergence]:
    was, now = _decision(recorded), _decision(made)
    # A step with no latency never ended, so what it lacks says nothing.
    if "latency_ms" not in recorded:
        now = {name: value for name, value in now.items() if name in was}
    if "latency_ms" not in made:
        was = {name: value for name, value in was.items() if name in now}
    if not (changes := diff_values(was, now)):
        return
    if diff_values(was.get("selected"), now.get("selected")):
        message = f"The agent chose {_choice(made)} where the original chose {_choice(recorded)}."
    else:
        message = f"The decision {_choice(made)} differs: {describe(changes)}."
    only_state = all(change["path"].startswith(_STATE) for change in changes)
    yield divergence_at(
        "state" if only_state else "decision", message, recorded, made["step_id"], changes
    )


def _choice(step: Step) -> str:
    if "selected" in step:
        return one_line(as_text(step["selected"]), 60)
    if "policy_result" in step and "tool_name" in step:
        return f"{step['policy_result']} for {step['tool_name']}"
    return "with no choice"
