"""A repeating cycle of calls, or two agents handing work back and forth."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import has_answer, has_failed, is_counted
from steptrace.hashing import canonical_json
from steptrace_analysis.findings.run import CallKey, Hit, Run, answer, call_key


def find(run: Run) -> Iterator[Hit]:
    yield from _back_and_forth(run)
    keys = [call_key(call) for call in run.calls]
    if len(keys) - len(set(keys)) >= run.thresholds.loop_rounds - 1:
        yield from _cycles(run, keys)


def _cycles(run: Run, keys: list[CallKey | None]) -> Iterator[Hit]:
    """Stretches in which each call, and its answer, equals the one a period before it."""
    calls, turns = run.calls, _user_turns(run)
    taken = [False] * len(calls)

    def repeats(index: int, period: int) -> bool:
        earlier = index - period
        return (
            keys[index] is not None
            and keys[index] == keys[earlier]
            and not (taken[index] or taken[earlier])
            and turns[calls[index]["step_id"]] == turns[calls[earlier]["step_id"]]
            and answer(calls[index]) == answer(calls[earlier])
        )

    for period in range(1, run.thresholds.loop_max_calls + 1):
        flags = [repeats(index, period) for index in range(period, len(calls))]
        end = period
        for repeating, group in groupby(flags):
            length = len(list(group))
            end += length
            if not repeating or length // period + 1 < run.thresholds.loop_rounds:
                continue
            start = end - length - period
            taken[start:end] = [True] * (end - start)
            # The same call answered differently at last: the agent was waiting, and rightly.
            waited = (
                end < len(calls)
                and keys[end] == keys[end - period]
                and answer(calls[end]) != answer(calls[end - period])
                and not has_failed(calls[end])
            )
            cycle = calls[start:end]
            if not waited and _is_evident(cycle[:period]):
                yield Hit(_describe(cycle, period), cycle, wasted=cycle[period:])


def _user_turns(run: Run) -> dict[str, int]:
    """A call that is made again after the user has spoken is a new request."""
    turns, turn = {}, 0
    for step in run.steps:
        turn += step["kind"] == "message"
        turns[step["step_id"]] = turn
    return turns


def _is_evident(round_: list[Step]) -> bool:
    """Failures alone are a retry storm, and one call with unrecorded answers may be polling."""
    return not all(map(has_failed, round_)) and (len(round_) > 1 or has_answer(round_[0]))


def _describe(cycle: list[Step], period: int) -> str:
    names = " → ".join(call["tool_name"] for call in cycle[:period])
    same = "arguments and results" if any(map(has_answer, cycle)) else "arguments"
    subject = names if period == 1 else f"The cycle {names}"
    return f"{subject} ran {len(cycle) // period:,} times in a row with the same {same}."


def _back_and_forth(run: Run) -> Iterator[Hit]:
    if len({step.get("agent_id") for step in run.steps} - {None}) < 2:
        return
    acting = (
        step
        for step in run.steps
        if step["kind"] == "message" or ("agent_id" in step and is_counted(step))
    )
    seen: set[Any] = set()
    rally: list[list[Step]] = []
    for agent, group in groupby(acting, lambda s: s["kind"] != "message" and s["agent_id"]):
        turn = list(group)
        idle = bool(agent) and _is_idle(turn, seen)
        if not idle or (len(rally) >= 2 and rally[-2][0]["agent_id"] != agent):
            yield from _rally_hit(run, rally)
            rally = rally[-1:] if idle else []
        if idle:
            rally.append(turn)
    yield from _rally_hit(run, rally)


def _is_idle(turn: list[Step], seen: set[Any]) -> bool:
    """Whether the turn acted, yet made no new call and reached no new state. Updates ``seen``."""
    known = len(seen)
    for step in turn:
        if step["kind"] == "handoff" or has_failed(step):
            continue
        if "tool_name" in step:
            seen.add(call_key(step) or step["step_id"])
        if "state_after" in step:
            seen.add(canonical_json(step["state_after"]))
    # Agents that only talk may be writing and reviewing, which is progress that we cannot see.
    return len(seen) == known and any(step["kind"] != "model" for step in turn)


def _rally_hit(run: Run, rally: list[list[Step]]) -> Iterator[Hit]:
    if len(rally) >= run.thresholds.loop_handoffs:
        yield Hit(
            f"Agents {rally[0][0]['agent_id']} and {rally[1][0]['agent_id']} handed the work "
            f"back and forth {len(rally):,} times without doing anything new.",
            [step for turn in rally for step in turn],
            wasted=[step for turn in rally[1:] for step in turn],
        )
