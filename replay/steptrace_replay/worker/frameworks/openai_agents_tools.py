"""OpenAI Agents SDK: every function tool's ``on_invoke_tool`` is answered."""

import functools
from typing import Any

from steptrace_replay.worker.frameworks import registry
from steptrace_replay.worker.frameworks.substitute import require, substitute

_TESTED = "openai-agents 0.28"


def patch(module: Any) -> None:
    if not hasattr(module, "FunctionTool"):  # The agent has a package of its own called `agents`.
        return
    require(module.FunctionTool, ["__post_init__"], _TESTED)
    finish_tool = module.FunctionTool.__post_init__

    def finish_answered(tool: Any) -> None:
        finish_tool(tool)
        # Under the tool's failure handler where there is one, so that it sees injected faults.
        handled = type(tool.on_invoke_tool).__module__ == module.__name__
        if handled:
            require(tool.on_invoke_tool, ["_invoke_tool_impl"], _TESTED)
        owner, name = (
            (tool.on_invoke_tool, "_invoke_tool_impl") if handled else (tool, "on_invoke_tool")
        )
        if not hasattr(getattr(owner, name), "answered"):  # A copy of a tool already is.
            setattr(owner, name, _answered(getattr(owner, name), tool.name))

    module.FunctionTool.__post_init__ = finish_answered
    registry.track(module.FunctionTool, lambda tool: [(tool.name, [])])


def patch_handoffs(module: Any) -> None:
    if hasattr(module, "Handoff"):
        registry.track(module.Handoff, lambda handoff: [(handoff.tool_name, [])])


def _answered(invoke: Any, name: str) -> Any:
    @functools.wraps(invoke)
    async def answered(context: Any, arguments: str) -> Any:
        return await substitute(
            getattr(context, "tool_name", name),
            arguments,
            getattr(context, "tool_call_id", None),
            lambda: invoke(context, arguments),
            "awaitable",
            as_text=True,
        )

    answered.answered = True  # type: ignore[attr-defined]
    return answered
