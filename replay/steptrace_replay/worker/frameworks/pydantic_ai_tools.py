"""pydantic-ai: every agent gets a capability that answers its tools."""

import functools
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from steptrace_replay.worker.frameworks import pydantic_ai_runs, registry
from steptrace_replay.worker.frameworks.substitute import substitute
from steptrace_replay.worker.session import active

_requested: ContextVar[Any] = ContextVar("steptrace.pydantic_ai_call")


def patch(library: Any) -> None:
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.toolsets import WrapperToolset

    # Spans name the library's wrapper around what the tool raised.
    unwrapped = {"ToolRetryError": "ModelRetry", "ToolFailedError": "ToolFailed"}

    class Answered(WrapperToolset[Any]):
        """Inside the execution hooks, so that the agent's own checks still run."""

        async def call_tool(self, name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
            if not ctx.tool_call_approved and active().pauses_in(name, ctx.tool_call_id):
                raise library.ApprovalRequired
            call = _requested.get(None)
            asked = call.args if call and call.tool_name == name else tool_args
            real = functools.partial(self.wrapped.call_tool, name, tool_args, ctx, tool)
            try:
                return await substitute(name, asked, ctx.tool_call_id, real, "awaitable")
            except Exception as error:
                if raised := unwrapped.get(type(error).__name__):
                    raise getattr(library.exceptions, raised)(str(error)) from None
                raise

    class Replay(AbstractCapability[Any]):
        def get_wrapper_toolset(self, toolset: Any) -> Any:
            return Answered(toolset)

        async def before_model_request(self, ctx: Any, request_context: Any) -> Any:
            offer = request_context.model_request_parameters
            # An external tool is handed back to the agent's own code to run.
            tools = (*offer.function_tools, *offer.output_tools)
            registry.names.update(tool.name for tool in tools if tool.kind != "external")
            return request_context

        async def wrap_tool_execute(
            self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any
        ) -> Any:
            token = _requested.set(call)
            try:
                return await handler(args)
            finally:
                _requested.reset(token)

    create = library.Agent.__init__

    @functools.wraps(create)
    def create_answered(agent: Any, *args: Any, capabilities: Any = None, **kwargs: Any) -> None:
        create(agent, *args, capabilities=[*(capabilities or ()), Replay()], **kwargs)

    library.Agent.__init__ = create_answered
    pydantic_ai_runs.patch(library)
    registry.track(library.Agent, _described)


def _described(agent: Any) -> Iterator[registry.Entry]:
    for toolset in agent.toolsets:
        if isinstance(toolset, sys.modules["pydantic_ai"].FunctionToolset):
            yield from ((name, [tool.function]) for name, tool in toolset.tools.items())
