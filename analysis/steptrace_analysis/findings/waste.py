"""Which spending a wasted step brought about."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from steptrace.event import Step
from steptrace.event.facts import askers


class Spending:
    """Links each tool call, decision and handoff to the model call that asked for it."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._children: dict[str, list[Step]] = defaultdict(list)
        self._asker = askers(steps)
        self._asked: dict[str, list[str]] = defaultdict(list)
        for step in steps:
            if "parent_id" in step:
                self._children[step["parent_id"]].append(step)
        for step_id, asker in self._asker.items():
            self._asked[asker["step_id"]].append(step_id)

    def asker(self, step: Step) -> Step | None:
        """The separate model call that chose this step, if the record has one."""
        return self._asker.get(step["step_id"])

    def caused_by(self, wasted: Iterable[Step]) -> dict[str, Step]:
        """The steps, all that ran inside them, and the model calls that asked for nothing else."""
        found: dict[str, Step] = {}
        pending = list(wasted)
        while pending:
            step = pending.pop()
            if step["step_id"] not in found:
                found[step["step_id"]] = step
                pending += self._children.get(step["step_id"], ())
        asking = {a["step_id"]: a for step_id in found if (a := self._asker.get(step_id))}
        return found | {
            asker_id: asker
            for asker_id, asker in asking.items()
            if all(step_id in found for step_id in self._asked[asker_id])
        }
