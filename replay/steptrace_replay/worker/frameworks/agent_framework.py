"""Microsoft Agent Framework: each ``FunctionTool`` is answered, and a session gets the history.

Function middleware would miss the tools that a workflow invokes, and come before validation.
"""

import copy
import functools
import json
from typing import Any

from steptrace_analysis.messages import Message
from steptrace_replay.worker.frameworks import registry
from steptrace_replay.worker.frameworks.substitute import substitute
from steptrace_replay.worker.session import active


def patch(library: Any) -> None:
    _answer_tools(library)
    _seed_sessions(library)


def _answer_tools(library: Any) -> None:
    invoke = library.FunctionTool.invoke

    @functools.wraps(invoke)
    async def invoke_answered(tool: Any, **given: Any) -> Any:
        async def real() -> Any:
            result = await invoke(tool, **given)
            return result if given.get("skip_parsing") else "\n".join(c.text or "" for c in result)

        async def body(*_instance: Any, **arguments: Any) -> Any:
            context = library.FunctionInvocationContext
            named = {k: v for k, v in arguments.items() if not isinstance(v, context)}
            asked = json.dumps(named, default=str)  # As the span has them, after validation.
            call_id = given.get("tool_call_id")
            return await substitute(tool.name, asked, call_id, real, "awaitable", as_text=True)

        if tool.declaration_only:
            return await invoke(tool, **given)
        stand_in = copy.copy(tool)
        stand_in.func, stand_in.result_parser = body, None  # The recorded result is parsed already.
        return await invoke(stand_in, **given)

    library.FunctionTool.invoke = invoke_answered
    # A tool that is only declared is handed back to the agent's own code to run.
    registry.track(
        library.FunctionTool,
        lambda tool: [] if tool.declaration_only else [(tool.name, [tool.func])],
    )


def _seed_sessions(library: Any) -> None:
    run, seeded = library.Agent.run, set()

    @functools.wraps(run)
    def run_seeded(agent: Any, messages: Any = None, *args: Any, **given: Any) -> Any:
        session, said = given.get("session"), getattr(messages, "text", messages)
        if session is not None and isinstance(said, str) and session.session_id not in seeded:
            seeded.add(session.session_id)
            if (history := active().history_before(said)) is not None:
                memories = [
                    provider.source_id
                    for provider in agent.context_providers
                    if isinstance(provider, library.InMemoryHistoryProvider)
                ]
                source = next(iter(memories), library.InMemoryHistoryProvider.DEFAULT_SOURCE_ID)
                earlier = [_message(library, message) for message in history]
                session.state.setdefault(source, {})["messages"] = earlier
        return run(agent, messages, *args, **given)

    library.Agent.run = run_seeded


def _message(library: Any, message: Message) -> Any:
    content, text = library.Content, message.get("content", "")
    if message["role"] == "tool":
        result = content.from_function_result(message.get("tool_call_id"), result=text)
        return library.Message("tool", [result])
    calls = [
        content.from_function_call(call.get("id"), call["name"], arguments=call.get("arguments"))
        for call in message.get("tool_calls", ())
    ]
    return library.Message(message["role"], [text, *calls] if text else calls)
