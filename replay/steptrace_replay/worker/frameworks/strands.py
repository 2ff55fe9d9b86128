"""Strands Agents: each tool's ``stream`` is answered, and an agent's messages are the history."""

import functools
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any
from weakref import WeakSet

from steptrace_analysis.messages import Message
from steptrace_replay.worker.frameworks import registry
from steptrace_replay.worker.frameworks.subclasses import wrap_overrides
from steptrace_replay.worker.frameworks.substitute import substitute
from steptrace_replay.worker.session import active


def patch_tools(module: Any) -> None:
    wrap_overrides(module.AgentTool, "stream", _answered)
    registry.track(module.AgentTool, _described)


def _described(tool: Any) -> Iterator[registry.Entry]:
    yield tool.tool_name, [getattr(tool, "__wrapped__", None)]


def _answered(stream: Any) -> Any:
    @functools.wraps(stream)
    async def stream_answered(tool: Any, use: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        from strands.tools.decorator import tool as as_tool

        async def real() -> Any:
            last = [event async for event in stream(tool, use, *args, **kwargs)][-1]
            return getattr(last, "tool_result", last)

        async def answer() -> Any:
            given, call_id = use.get("input"), use.get("toolUseId")
            return await substitute(tool.tool_name, given, call_id, real, "awaitable")

        steers = type(tool).__module__.startswith("strands.tools.structured_output.")
        if steers or active().in_real_tool(tool.tool_name) or _is_stand_in(tool):
            events = stream(tool, use, *args, **kwargs)
        else:  # As a function tool, so that the library words the result or the error.
            events = as_tool(answer).stream(use | {"input": {}}, *args, **kwargs)
        async with aclosing(events):
            async for event in events:
                yield event

    return stream_answered


def _is_stand_in(tool: Any) -> bool:
    return getattr(getattr(tool, "__wrapped__", None), "__module__", None) == __name__


def patch_agents(module: Any) -> None:
    stream = module.Agent.stream_async
    seeded: WeakSet[Any] = WeakSet()

    @functools.wraps(stream)
    def stream_seeded(agent: Any, prompt: Any = None, *args: Any, **kwargs: Any) -> Any:
        if agent not in seeded and (said := _text_of(prompt)):
            seeded.add(agent)
            if (history := active().history_before(said)) is not None:
                agent.messages[:] = _messages(history)
        return stream(agent, prompt, *args, **kwargs)

    module.Agent.stream_async = stream_seeded


def _text_of(prompt: Any) -> str:
    """A list of whole messages has none, since it brings its own history."""
    if isinstance(prompt, list):
        return "\n".join(block["text"] for block in prompt if "text" in block)
    return prompt if isinstance(prompt, str) else ""


def _messages(history: list[Message]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for number, message in enumerate(history):
        blocks: list[Any] = [{"text": message["content"]}] if "content" in message else []
        for call in message.get("tool_calls", ()):
            use = {"toolUseId": call.get("id"), "name": call["name"]}
            blocks.append({"toolUse": use | {"input": call.get("arguments", {})}})
        if message["role"] != "tool":
            messages.append({"role": message["role"], "content": blocks})
            continue
        if not number or history[number - 1]["role"] != "tool":
            messages.append({"role": "user", "content": []})
        status = "error" if message.get("is_error") else "success"
        result = {"toolUseId": message.get("tool_call_id"), "status": status, "content": blocks}
        messages[-1]["content"].append({"toolResult": result})
    return messages
