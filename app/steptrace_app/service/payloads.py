"""Whole steps, made again from the source records."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Any, cast

from steptrace.event import Step
from steptrace_analysis.contract.task import Task
from steptrace_analysis.settings.schema import Settings
from steptrace_collector.assembly.linking import identity_in_trace
from steptrace_collector.pipeline.deriving import assemble_safely
from steptrace_store.engines.protocol import Engine
from steptrace_store.records import sources
from steptrace_store.records.rows import SHORTENED_FIELDS, STEP_FIELDS

_SMALL_TASK_RECORDS = 500
_EXACT_FIELDS = frozenset(STEP_FIELDS) - SHORTENED_FIELDS - {"candidates"}


class Payloads:
    """The records that bear on one task."""

    def __init__(self, engine: Engine, settings: Settings, task_id: str) -> None:
        self._engine = engine
        self._settings = settings
        self._task_id = task_id
        self._arrived = sources.related_arrivals(engine, [task_id])

    @property
    def is_small(self) -> bool:
        return sum(arrival.records for arrival in self._arrived) <= _SMALL_TASK_RECORDS

    def whole_task(self) -> Task | None:
        """The task with this id, or else the only one of the trace with this id."""
        tasks = self._assemble(None) if self._arrived else []
        if len(tasks) == 1 and self._task_id in tasks[0]["trace_ids"]:
            return tasks[0]
        return next((task for task in tasks if task["task_id"] == self._task_id), None)

    def fill(self, outline: Sequence[Step]) -> list[Step]:
        """Add payloads to outline steps, reading only the records that they were made from.

        A small task with spans is read whole, since a span inherits context from those above it.
        """
        keys: set[str] | None = {key for step in outline for key in step.get("sources", ())}
        if self.is_small and any(arrival.is_trace for arrival in self._arrived):
            keys = None
        # Without the span that declares it, a trace's steps come back under the trace id.
        tasks = sorted(self._assemble(keys), key=lambda task: task["task_id"] == self._task_id)
        whole = {identity_in_trace(step): step for task in tasks for step in task["steps"]}
        return [_overlay(whole.get(identity_in_trace(step), step), step) for step in outline]

    def _assemble(self, keys: Collection[str] | None) -> list[Task]:
        # The bases of deltas are read in a second query, and may be deleted in between.
        with nullcontext() if keys is None else self._engine.snapshot():
            records = sources.read_records(self._engine, self._arrived, keys)
        return assemble_safely(records, self._settings)[0]


def _overlay(whole: Step, outline: Step) -> Step:
    """A step's kind and figures depend on its neighbours, so the outline's values win."""
    payloads: dict[str, Any] = {k: v for k, v in whole.items() if k not in _EXACT_FIELDS}
    return cast("Step", {**outline, **payloads})
