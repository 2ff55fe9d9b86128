"""Google ADK: each tool's ``run_async`` is answered, and a runner's session gets the history.

A plugin's ``before_tool_callback`` would skip the agent's own callbacks, and could not raise.
"""

import functools
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from steptrace.event.facts import hook_of
from steptrace_analysis.jsontext import parse_if_json
from steptrace_analysis.messages import Message
from steptrace_replay.worker.frameworks import registry
from steptrace_replay.worker.frameworks.subclasses import wrap_overrides
from steptrace_replay.worker.frameworks.substitute import substitute
from steptrace_replay.worker.session import active

_STEERING = ("transfer_to_agent", "exit_loop", "set_model_response")
_PLUGIN = "steptrace_replay"
_asked: set[str | None] = set()
"""The ids of the calls that reached their tools."""


def patch_tools(module: Any) -> None:
    wrap_overrides(module.BaseTool, "run_async", _answered)
    registry.track(module.BaseTool, lambda tool: [(tool.name, [getattr(tool, "func", None)])])


def patch_toolsets(module: Any) -> None:
    """A toolset gives its tools their prefix on copies, which no constructor makes."""
    list_tools = module.BaseToolset.get_tools_with_prefix

    @functools.wraps(list_tools)
    async def list_known(*args: Any, **kwargs: Any) -> Any:
        tools = await list_tools(*args, **kwargs)
        registry.names.update(tool.name for tool in tools)
        return tools

    module.BaseToolset.get_tools_with_prefix = list_known


def _answered(run: Any) -> Any:
    @functools.wraps(run)
    async def run_answered(tool: Any, *, args: Any, tool_context: Any) -> Any:
        real = functools.partial(run, tool, args=args, tool_context=tool_context)
        owner = getattr(getattr(tool, "func", tool), "__module__", "")
        steers = tool.name in _STEERING and owner.startswith("google.adk.")
        if steers or active().in_real_tool(tool.name):
            return await real()
        call_id = getattr(tool_context, "function_call_id", None)
        _asked.add(call_id)
        return await substitute(tool.name, args, call_id, real, "awaitable")

    return run_answered


def _plugin() -> Any:
    from google.adk.plugins import BasePlugin

    class Replay(BasePlugin):  # type: ignore[misc]
        async def after_tool_callback(
            self, *, tool: Any, tool_args: Any, tool_context: Any, result: Any
        ) -> None:
            """A call that a callback answered in the tool's place was recorded like any other."""
            call_id = tool_context.function_call_id
            if call_id not in _asked and any(
                step.get("tool_call_id") == call_id and step.get("tool_result") == result
                for step in active().job["steps"]
                if hook_of(step) == "tool"
            ):
                substitute(tool.name, tool_args, call_id, lambda: result, "value")

    return Replay(_PLUGIN)


def patch_runners(module: Any) -> None:
    run, seeded = module.Runner.run_async, set()

    @functools.wraps(run)
    async def run_seeded(runner: Any, **given: Any) -> AsyncIterator[Any]:
        if runner.plugin_manager.get_plugin(_PLUGIN) is None:
            runner.plugin_manager.register_plugin(_plugin())
        where = {name: given[name] for name in ("user_id", "session_id")}
        parts = getattr(given.get("new_message"), "parts", None) or ()
        said = "\n".join(part.text for part in parts if part.text)
        if said and (key := (runner.app_name, *where.values())) not in seeded:
            seeded.add(key)
            if (history := active().history_before(said)) is not None:
                await _seed(runner, where | {"app_name": runner.app_name}, history)
        async with aclosing(run(runner, **given)) as events:
            async for event in events:
                yield event

    module.Runner.run_async = run_seeded


async def _seed(runner: Any, where: dict[str, str], history: list[Message]) -> None:
    from google.adk.events import Event
    from google.adk.sessions import InMemorySessionService

    session = await runner.session_service.get_session(**where)
    stored = session is not None and any(event.content for event in session.events)
    if not (history or stored):
        return
    # A store may have moved on since, and the history must not be written to it.
    if stored or not isinstance(runner.session_service, InMemorySessionService):
        runner.session_service = InMemorySessionService()
        state = session.state if session else None
        session = await runner.session_service.create_session(**where, state=state)
    session = session or await runner.session_service.create_session(**where)
    # The runner goes on with the agent that spoke last.
    turns = (step for step in active().job["steps"] if hook_of(step) == "model")
    agent = next((turn["agent_id"] for turn in turns if "agent_id" in turn), None)
    names: dict[str | None, str] = {}
    for message in history:
        names |= {call.get("id"): call["name"] for call in message.get("tool_calls", ())}
        author = "user" if message["role"] == "user" else agent or runner.agent.name
        event = Event(author=author, invocation_id="earlier", content=_content(message, names))
        await runner.session_service.append_event(session, event)


def _content(message: Message, names: dict[str | None, str]) -> dict[str, Any]:
    if message["role"] == "tool":
        call_id, result = message.get("tool_call_id"), parse_if_json(message.get("content", ""))
        response = result if isinstance(result, dict) else {"result": result}
        told = {"id": call_id, "name": names.get(call_id), "response": response}
        return {"role": "user", "parts": [{"function_response": told}]}
    parts: list[Any] = [{"text": message["content"]}] if "content" in message else []
    for call in message.get("tool_calls", ()):
        asked = {"id": call.get("id"), "name": call["name"], "args": call.get("arguments") or {}}
        parts.append({"function_call": asked})
    return {"role": "model" if message["role"] == "assistant" else "user", "parts": parts}
