"""Which spending a wasted step brought about."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from steptrace.event import Step
from steptrace_analysis.calls import is_model_call


class Spending:
    """Links each tool call, decision and handoff to the model call that asked for it."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._children: dict[str, list[Step]] = defaultdict(list)
        self._asker: dict[str, Step] = {}
        self._asked: dict[str, list[str]] = defaultdict(list)
        for step in steps:
            if "parent_id" in step:
                self._children[step["parent_id"]].append(step)
        latest: dict[str | None, Step] = {}
        for step in steps:
            kind = step["kind"]
            if kind == "model" and "tool_name" not in step:
                latest[None] = latest[step.get("agent_id")] = step
            elif kind == "message":
                latest.clear()
            elif kind in ("tool", "decision", "handoff", "model"):
                self._link(step, latest.get(step.get("agent_id")) or latest.get(None))

    def _link(self, step: Step, preceding: Step | None) -> None:
        if is_model_call(step):
            return
        asker = preceding
        if step["kind"] == "decision" or "selected" in step:
            inside = (s for s in self._children.get(step["step_id"], ()) if s["kind"] == "model")
            asker = next(inside, preceding)
        if asker is not None:
            self._asker[step["step_id"]] = asker
            self._asked[asker["step_id"]].append(step["step_id"])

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
        askers = {a["step_id"]: a for step_id in found if (a := self._asker.get(step_id))}
        return found | {
            asker_id: asker
            for asker_id, asker in askers.items()
            if all(step_id in found for step_id in self._asked[asker_id])
        }
