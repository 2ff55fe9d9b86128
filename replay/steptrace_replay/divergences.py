"""Where a replayed run differs from its original."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from steptrace import notes
from steptrace.event import COUNTED_KINDS, Step
from steptrace.hashing import canonical_json
from steptrace_analysis.formats import one_line
from steptrace_analysis.jsondiff import Change, diff_values
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.task import Task
from steptrace_replay.process import Run
from steptrace_replay.recording import OPEN_OUTCOMES, CallKey, call_key, entries, note, own_steps
from steptrace_replay.result import Divergence, DivergenceType

# Not the reason, which is prose, nor the budget, which often holds the time left.
_CHOICE = ("selected", "candidates", "policy_result", "approval_result")
_STATE = ("state_before", "state_after")
_END = 2**62


def find_divergences(original: Task, replayed: Task, run: Run) -> list[Divergence]:
    """In the order of the original. Of two at one step, the decision comes before its call."""
    before, after = own_steps(original["steps"]), own_steps(replayed["steps"])
    stopped = bool(run.miss or run.crash)
    pairs = _pair_calls(before, after)
    parallel = any(note(step, notes.PARALLEL) for step in (*before, *after))
    unended = original["outcome"] in OPEN_OUTCOMES
    found = list(_decisions(before, after, parallel, stopped, unended))
    # When the original never ended, the miss after its last call is only the recording's end.
    all_made = len(pairs) == sum(call_key(step) is not None for step in before)
    if run.miss and not (unended and all_made):
        found.append(_with_changes_told(run.miss))
    if not parallel:
        found += _order(before, pairs)
    if not stopped:
        used = {recorded["step_id"] for recorded in pairs.values()}
        unused = {s["step_id"]: s for s in before if call_key(s) and s["step_id"] not in used}
        # A step that was left out as a whole is told once, as its call.
        found = [d for d in found if d["step_id"] or d["recorded_step_id"] not in unused]
        for step in unused.values():
            message = f"The agent left out a recorded call of {_name(step)}."
            found.append(_divergence("unused_call", message, step, None))
    if not run.miss:
        found += _ending(original, replayed, run)
    return _in_order(found, original["steps"], after, pairs)


def _with_changes_told(miss: Divergence) -> Divergence:
    if not miss["changes"]:
        return miss
    told = f"{miss['message'].removesuffix('.')}: {_describe(miss['changes'])}."
    return miss | {"message": told}


def _pair_calls(before: Sequence[Step], after: Sequence[Step]) -> dict[str, Step]:
    """The recorded call for each replayed one, by the latter's step id, in replayed order."""
    waiting: dict[CallKey | None, deque[Step]] = defaultdict(deque)
    for step in before:
        waiting[call_key(step)].append(step)
    return {
        step["step_id"]: waiting[key].popleft()
        for step in after
        if (key := call_key(step)) and waiting[key]
    }


def _order(before: Sequence[Step], pairs: dict[str, Step]) -> Iterator[Divergence]:
    used = {step["step_id"] for step in pairs.values()}
    expected = [step for step in before if step["step_id"] in used]
    for recorded, (step_id, made) in zip(expected, pairs.items(), strict=True):
        if recorded is not made:
            message = f"The agent called {_name(made)} where the original called {_name(recorded)}."
            yield _divergence("order", message, recorded, step_id)
            return


def _decision(step: Step) -> dict[str, Any]:
    return {name: value for name, value in step.items() if name in _CHOICE + _STATE}


def _decisions(
    before: Sequence[Step], after: Sequence[Step], parallel: bool, stopped: bool, unended: bool
) -> Iterator[Divergence]:
    old, new = ([step for step in steps if _decision(step)] for steps in (before, after))
    for recorded, made in _unequal(old, new, parallel):
        if recorded is not None and made is not None:
            yield from _changed_decision(recorded, made)
        elif recorded is not None and not stopped:
            message = f"The agent left out the decision {_choice(recorded)}."
            yield _divergence("decision", message, recorded, None)
        elif made is not None and not unended:
            message = f"The agent made the new decision {_choice(made)}."
            yield _divergence("decision", message, None, made["step_id"])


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
    # Skipping the common start keeps a long run cheap, and pairs repeats with the earliest.
    start = 0
    while start < min(len(old), len(new)) and old_keys[start] == new_keys[start]:
        start += 1
    old, new = old[start:], new[start:]
    matcher = SequenceMatcher(None, old_keys[start:], new_keys[start:], autojunk=False)
    for tag, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if tag != "equal":
            yield from zip_longest(old[old_from:old_to], new[new_from:new_to])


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
        message = f"The decision {_choice(made)} differs: {_describe(changes)}."
    only_state = all(change["path"].startswith(_STATE) for change in changes)
    yield _divergence(
        "state" if only_state else "decision", message, recorded, made["step_id"], changes
    )


def _last_entry(task: Task) -> Mapping[str, Any]:
    opened = entries(task["steps"])
    return opened[-1] if opened else {}


def _ending(original: Task, replayed: Task, run: Run) -> Iterator[Divergence]:
    if run.crash:
        yield _divergence("crash", run.crash, None, None)
    elif run.raised:
        last = _last_entry(original)
        if any(last.get(name) != run.raised.get(name) for name in ("error_type", "error_message")):
            said = ": ".join(filter(None, map(run.raised.get, ("error_type", "error_message"))))
            yield _divergence("crash", f"The agent raised {one_line(said)}.", None, None)
    was, now = (
        {"outcome": task["outcome"], "terminal_reason": task["terminal_reason"]}
        | {"success": _last_entry(task).get("success")}
        for task in (original, replayed)
    )
    if original["outcome"] != "unreported" and (changes := diff_values(was, now)):
        message = f"The task ended differently: {_describe(changes)}."
        yield _divergence("outcome", message, None, None, changes)
    if changes := diff_values({"output": original["output"]}, {"output": replayed["output"]}):
        message = f"The task's output differs: {_describe(changes)}."
        yield _divergence("output", message, None, None, changes)


def _in_order(
    found: list[Divergence], recorded: list[Step], after: Sequence[Step], pairs: dict[str, Step]
) -> list[Divergence]:
    place = {step["step_id"]: index for index, step in enumerate(recorded)}
    counted = (step for step in recorded if step.get("kind") in COUNTED_KINDS)
    numbers = {step["step_id"]: number for number, step in enumerate(counted, 1)}
    reached: dict[str | None, float] = {}
    latest = -1
    for step in after:
        reached[step["step_id"]] = latest + 0.5
        if step["step_id"] in pairs:
            latest = max(latest, place[pairs[step["step_id"]]["step_id"]])

    def position(divergence: Divergence) -> float:
        # A miss may resemble an early call, but it is the last thing that the replay did.
        if divergence["type"] in ("unrecorded_call", "used_up", "no_answer"):
            return _END
        if divergence["recorded_step_id"]:
            return place[divergence["recorded_step_id"]]
        return reached.get(divergence["step_id"], _END)

    for divergence in found:
        divergence["step_number"] = numbers.get(divergence["recorded_step_id"] or "")
    return sorted(found, key=position)


def _describe(changes: Sequence[Change]) -> str:
    def show(change: Any, side: str) -> str:
        return one_line(canonical_json(change[side]), 60) if side in change else "(absent)"

    shown = [f"{c['path']} {show(c, 'before')} → {show(c, 'after')}".strip() for c in changes[:3]]
    return ", ".join(shown) + (f" and {len(changes) - 3} more" if len(changes) > 3 else "")


def _choice(step: Step) -> str:
    return one_line(as_text(step["selected"]), 60) if "selected" in step else "with no choice"


def _name(step: Step | None) -> str | None:
    return step.get("tool_name", step.get("name")) if step else None


def _divergence(
    kind: DivergenceType,
    message: str,
    recorded: Step | None,
    step_id: str | None,
    changes: Sequence[Change] = (),
) -> Divergence:
    return Divergence(
        type=kind,
        message=message,
        step_id=step_id,
        recorded_step_id=recorded["step_id"] if recorded else None,
        step_number=None,
        name=_name(recorded),
        changes=list(changes),
    )
