"""LangChain and LangGraph: every ``BaseTool`` is answered.

``wrap_tool_call`` middleware would miss the tools that a graph's own nodes invoke.
"""

import functools
import sys
from collections.abc import Iterator
from typing import Any, get_args

from steptrace.event import notes
from steptrace.event.facts import note
from steptrace.recording import running
from steptrace.recording.runtime import Shape
from steptrace_replay.recorded.answers import ARTIFACT, Miss
from steptrace_replay.recorded.prompts import value_in
from steptrace_replay.recorded.tool_requests import holds_values
from steptrace_replay.worker.frameworks import registry
from steptrace_replay.worker.frameworks.langchain_values import as_commands, revive
from steptrace_replay.worker.frameworks.substitute import FrameworkCall, require
from steptrace_replay.worker.session import active
from steptrace_replay.worker.values import hints_of, rebuild


def patch(module: Any) -> None:
    require(module.BaseTool, ["_run", "_arun", "_filter_injected_args"], "langchain-core 1.9")
    run, arun = module.BaseTool.run, module.BaseTool.arun

    def stand_in(tool: Any, given: Any, call_id: str | None, real: Any, shape: Shape) -> Any:
        """A copy with another body. Validation, callbacks and error handling stay the library's."""
        asked = tool._filter_injected_args(given) if isinstance(given, dict) else given
        from_real: list[Any] = []

        def start() -> tuple[FrameworkCall, Any]:
            _interrupt(tool.name, asked, call_id)
            call = FrameworkCall(tool.name, asked, call_id, as_text=False)
            return call, running.run(call, lambda: real(from_real), shape)

        def returned(call: FrameworkCall, result: Any) -> tuple[Any, Any]:
            if call.answered_by is None:
                return result, getattr(from_real[0], "artifact", None)
            try:
                result = as_commands(result, given, call_id)
            except ValueError as error:
                active().miss(tool.name, Miss("no_answer", f"but {error}", call.answered_by), call)
            return result, _artifact(tool, note(call.answered_by, ARTIFACT))

        def body(*args: Any, **kwargs: Any) -> Any:
            return returned(*start())

        async def async_body(*args: Any, **kwargs: Any) -> Any:
            call, pending = start()
            return returned(call, await pending)

        copy = tool.model_copy(update={"response_format": "content_and_artifact"})
        vars(copy).update(_run=body, _arun=async_body)
        return copy

    @functools.wraps(run)
    def run_answered(tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        def real(kept: list[Any]) -> Any:
            return _content(run(tool, tool_input, *args, **kwargs), kept)

        copy = stand_in(tool, tool_input, kwargs.get("tool_call_id"), real, "value")
        return run(copy, tool_input, *args, **kwargs)

    @functools.wraps(arun)
    async def arun_answered(tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        async def real(kept: list[Any]) -> Any:
            return _content(await arun(tool, tool_input, *args, **kwargs), kept)

        copy = stand_in(tool, tool_input, kwargs.get("tool_call_id"), real, "awaitable")
        return await arun(copy, tool_input, *args, **kwargs)

    module.BaseTool.run, module.BaseTool.arun = run_answered, arun_answered
    registry.track(module.BaseTool, _described)


def _described(tool: Any) -> Iterator[registry.Entry]:
    yield tool.name, [getattr(tool, name, None) for name in ("func", "coroutine", "_run", "_arun")]


def _interrupt(name: str, asked: Any, call_id: str | None) -> None:
    """Pause where the body did. A call that no model asked for is known by its arguments."""
    for pause in active().pauses_in(name, call_id):
        if call_id or holds_values(asked, pause.get("tool_args")):
            sys.modules["langgraph.types"].interrupt(value_in(note(pause, notes.QUESTION)))


def _artifact(tool: Any, recorded: Any) -> Any:
    if recorded is None:
        return None
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    hints = get_args(hints_of(function).get("return"))
    return revive(rebuild(recorded, None, hints[1] if len(hints) == 2 else Any))


def _content(output: Any, kept: list[Any]) -> Any:
    kept.append(output)
    return output.content if type(output).__name__ == "ToolMessage" else output
