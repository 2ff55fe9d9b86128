"""LangChain and LangGraph: every ``BaseTool`` is answered.

``wrap_tool_call`` middleware would miss the tools that a graph's own nodes invoke.
"""

import functools
from collections.abc import Iterator
from typing import Any

from steptrace.recording.runtime import Shape
from steptrace_replay.worker.frameworks import registry
from steptrace_replay.worker.frameworks.substitute import substitute


def patch(module: Any) -> None:
    run, arun = module.BaseTool.run, module.BaseTool.arun

    def stand_in(tool: Any, given: Any, call_id: str | None, real: Any, shape: Shape) -> Any:
        """A copy with another body. Validation, callbacks and error handling stay the library's."""
        asked = tool._filter_injected_args(given) if isinstance(given, dict) else given

        def body(*args: Any, **kwargs: Any) -> Any:
            return substitute(tool.name, asked, call_id, real, shape)

        copy = tool.model_copy(update={"response_format": "content"})
        vars(copy).update(_run=body, _arun=body)
        return copy

    @functools.wraps(run)
    def run_answered(tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        def real() -> Any:
            return _content(run(tool, tool_input, *args, **kwargs))

        copy = stand_in(tool, tool_input, kwargs.get("tool_call_id"), real, "value")
        return run(copy, tool_input, *args, **kwargs)

    @functools.wraps(arun)
    async def arun_answered(tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        async def real() -> Any:
            return _content(await arun(tool, tool_input, *args, **kwargs))

        copy = stand_in(tool, tool_input, kwargs.get("tool_call_id"), real, "awaitable")
        return await arun(copy, tool_input, *args, **kwargs)

    module.BaseTool.run, module.BaseTool.arun = run_answered, arun_answered
    registry.track(module.BaseTool, _described)


def _described(tool: Any) -> Iterator[registry.Entry]:
    yield tool.name, [getattr(tool, name, None) for name in ("func", "coroutine", "_run", "_arun")]


def _content(output: Any) -> Any:
    return output.content if type(output).__name__ == "ToolMessage" else output
