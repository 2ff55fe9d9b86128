"""Which steps of two runs face each other, and which reads only changed places."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from itertools import accumulate

from steptrace.event import Step
from steptrace.event.facts import has_failed, is_tool_call
from steptrace_analysis.comparing.alignment import Pair, align_twice
from steptrace_analysis.comparing.meaning import fingerprint
from steptrace_analysis.wording.labels import step_label

_MODEL, _ACTION = "model", "action"


def pair_steps(left: Sequence[Step], right: Sequence[Step], *, by_arguments: bool) -> list[Pair]:
    """Calls with the same arguments are paired first, if the runs were asked the same."""
    numbers: dict[Hashable, int] = {}

    def exact(steps: Sequence[Step], side: str) -> list[str]:
        keys = []
        for index in range(len(steps)):
            action = _action_of(steps, index)
            if action is None:  # Any two answers look alike, so they tell no place.
                keys.append(f"{side} {index}")
            else:
                key = is_model_turn(steps[index]), _call(action, by_arguments)
                keys.append(str(numbers.setdefault(key, len(numbers))))
        return keys

    keys = exact(left, "a"), exact(right, "b")
    return list(align_twice(keys, (_loose(left), _loose(right)), _both_ask_the_model))


def reordered_reads(
    left: Sequence[Step], right: Sequence[Step], pairs: Sequence[Pair], *, by_arguments: bool
) -> tuple[set[int], set[int]]:
    """On each side, the positions of the reads that the other makes elsewhere between the same
    writes, and of the model turns that ask for them."""

    def keys(steps: Sequence[Step]) -> list[Hashable | None]:
        writes = accumulate(is_tool_call(step) and not is_read(step) for step in steps)
        return [
            (int(before), _call(step, by_arguments), has_failed(step)) if is_read(step) else None
            for step, before in zip(steps, writes, strict=True)
        ]

    keys_a, keys_b = keys(left), keys(right)
    unequal = [(i, j) for i, j in pairs if i is None or j is None or keys_a[i] != keys_b[j]]
    waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for i, _ in unequal:
        if i is not None and keys_a[i]:
            waiting[keys_a[i]].append(i)
    moved: tuple[set[int], set[int]] = set(), set()
    for _, j in unequal:
        if j is not None and waiting[keys_b[j]]:
            moved[0].add(waiting[keys_b[j]].popleft())
            moved[1].add(j)
    for steps, found in zip((left, right), moved, strict=True):
        found |= {n - 1 for n in found if n and _action_of(steps, n - 1) is steps[n]}
    return moved


def is_model_turn(step: Step) -> bool:
    return step["kind"] == "model" and "tool_name" not in step


def is_read(step: Step) -> bool:
    return is_tool_call(step) and step.get("side_effect") is False


def is_answer(steps: Sequence[Step], index: int) -> bool:
    """Whether the step is a model turn that only talks."""
    return _action_of(steps, index) is None and not has_failed(steps[index])


def _action_of(steps: Sequence[Step], index: int) -> Step | None:
    """A model turn goes with the action that follows it. One that failed asked for nothing."""
    step = steps[index]
    if not is_model_turn(step):
        return step
    if has_failed(step) or index + 1 == len(steps) or is_model_turn(steps[index + 1]):
        return None
    return steps[index + 1]


def _call(step: Step, by_arguments: bool) -> Hashable:
    return step_label(step), fingerprint(step.get("tool_args")) if by_arguments else None


def _loose(steps: Sequence[Step]) -> list[str]:
    keys = []
    for index, step in enumerate(steps):
        if action := _action_of(steps, index):
            keys.append(f"{_MODEL if is_model_turn(step) else _ACTION} {step_label(action)}")
        else:
            keys.append(f"{_MODEL}:{'failed' if has_failed(step) else 'answered'}")
    return keys


def _both_ask_the_model(one: str, other: str) -> bool:
    return one.startswith(_MODEL) and other.startswith(_MODEL)
