"""The SDK's runtime during a replay: calls are answered from a recording, and nothing is sent."""

import asyncio
import inspect
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, NoReturn, get_args

from opentelemetry.context import Context
from typing_extensions import TypedDict

from steptrace import notes
from steptrace.calls import Call
from steptrace.event import TOKEN_FIELDS, Step
from steptrace.failures import error_fields
from steptrace.propagation import Caller
from steptrace.runtime import Answer, Runtime
from steptrace.scope import Scope
from steptrace_analysis.jsondiff import diff_values
from steptrace_replay.raising import rebuild_error
from steptrace_replay.rebuilding import hints_of, rebuild
from steptrace_replay.recording import Miss, Recording, arguments_of, entries, note, result_of
from steptrace_replay.result import Divergence

MISS_CODE = "REPLAY_MISS"
# What the function's body stated, or was read from its answer. Not the cost: this one is free.
_CARRIED = (
    *TOKEN_FIELDS,
    *("provider", "model", "request_model", "tool_receipt", "tool_call_id"),
    *("error_code", "error_message"),
)
_CANCEL_GRACE_S = 1.0


class Job(TypedDict):
    agent: str
    task_id: str
    replay_task_id: str
    input: Any
    steps: list[Step]


class Session(Runtime):
    """``stop`` is called at a miss, on whichever thread made the call, and must not return."""

    def __init__(
        self, job: Job, emit: Callable[[Step], None], stop: Callable[[Divergence], NoReturn]
    ) -> None:
        super().__init__()
        self._job, self._emit, self._stop = job, emit, stop
        self._recording = Recording(job["steps"])
        self._opened: set[str] = set()

    def new_task_id(self) -> str:
        """The agent sees the original's id, since it may use it in arguments."""
        return self._job["task_id"]

    def stored_id(self, task_id: str) -> str:
        return self._job["replay_task_id"]

    def emit(self, event: Step) -> None:
        if event["kind"] == "task":
            self._opened.add(event["step_id"])
        if self.fallback and event.get("parent_id") == self.fallback.identity["step_id"]:
            del event["parent_id"]
        self._emit(event)

    def answer(self, call: Call) -> Answer:
        step = self._recording.take((call.target.hook, call.name, call.args_hash), call.arguments)
        if isinstance(step, Miss):
            self._miss(call, step)
        answer = Answer(shape=note(step, notes.SHAPE) or "value")
        answer.fields = {name: value for name, value in step.items() if name in _CARRIED}
        answer.fields["replayed"] = True
        hint = hints_of(call.target.function).get("return", Any)
        if answer.shape.endswith("stream"):
            hint = list[(*get_args(hint), Any)[0]]  # type: ignore[misc]
        answer.value = rebuild(result_of(step), note(step, notes.RESULT_TYPES), hint)
        if note(step, notes.UNFINISHED):
            answer.value = self._then_miss(answer.value, call, step)
        if "error_type" in step:
            answer.error = rebuild_error(step)
        if isinstance(answer.error, asyncio.CancelledError):
            took_ms = note(step, notes.CALL_LATENCY_MS) or step.get("latency_ms", 0)
            answer.wait_s = took_ms / 1000 + _CANCEL_GRACE_S
        return answer

    def _then_miss(self, items: list[Any], call: Call, step: Step) -> Iterator[Any]:
        yield from items
        self._miss(call, Miss("no_answer", "and read further than the original did", step))

    def _miss(self, call: Call, miss: Miss) -> NoReturn:
        changes = []
        if miss.nearest and miss.type == "unrecorded_call":
            changes = diff_values(arguments_of(miss.nearest), call.arguments)
        message = f"The agent called {call.name} {miss.reason}."
        if call.parent is self.fallback and miss.type == "unrecorded_call" and not miss.nearest:
            message += " It was called outside steptrace.task(), where nothing is recorded."
        call.record(replayed=True, error_code=MISS_CODE, error_message=message)
        call.send()
        scope = call.parent
        while scope is not None and scope is not self.fallback:
            scope.send()
            scope = scope.parent
        self._stop(
            Divergence(
                type=miss.type,
                message=message,
                step_id=call.identity.get("step_id"),
                recorded_step_id=miss.nearest["step_id"] if miss.nearest else None,
                step_number=None,
                name=call.name,
                changes=changes,
            )
        )

    def run(self, agent: Callable[[Any], Any]) -> dict[str, str] | None:
        """Call the agent once for each time that the original was opened.

        Returns the error fields of what it raised last, if it did.
        """
        whole = self.fallback = Scope()
        whole.open_root("task", Caller(self._job["replay_task_id"], None, False), Context())
        runs: list[Step | None] = [*entries(self._job["steps"])] or [None]
        raised = None
        for number, entry in enumerate(runs):
            if len(self._opened) < number:
                break
            if len(self._opened) > number:
                continue
            try:
                whole.record(output=finish(agent(self._input(entry, agent))))
                raised = None
            except BaseException as error:
                quiet_exit = isinstance(error, SystemExit) and not error.code
                raised = None if quiet_exit else error_fields(error)
                if raised:
                    traceback.print_exc()
        if not self._opened:  # The function leaves opening the task to its caller.
            whole.record(input=self._job["input"], latency_ms=whole.elapsed_ms(), **raised or {})
            whole.record(terminal="failed" if raised else "completed")
            whole.send()
        return raised

    def _input(self, entry: Step | None, agent: Callable[[Any], Any]) -> Any:
        hint = hints_of(agent).get(next(iter(inspect.signature(agent).parameters), ""), Any)
        if entry is None or "input" not in entry:
            return rebuild(self._job["input"], None, hint)
        return rebuild(entry["input"], note(entry, notes.INPUT_TYPES), hint)


def finish(result: Any) -> Any:
    """An async or streaming agent does its work only when it is awaited or read."""

    async def wait(pending: Awaitable[Any]) -> Any:
        return await pending

    async def read(stream: AsyncIterator[Any]) -> list[Any]:
        return [item async for item in stream]

    if inspect.isawaitable(result):
        return asyncio.run(wait(result))
    if inspect.isasyncgen(result):
        return asyncio.run(read(result))
    return list(result) if inspect.isgenerator(result) else result
