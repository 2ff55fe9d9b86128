"""pydantic-ai: a run gets the recorded ``message_history``, and the answers to its approvals."""

import dataclasses
import functools
import inspect
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from steptrace_analysis.messages import Message
from steptrace_replay.worker.pauses import Question, refusal_in
from steptrace_replay.worker.session import active

_OF_ONE_RUN = ("message_history", "deferred_tool_results", "conversation", "run_id")


def patch(library: Any) -> None:
    """Every way of running an agent goes through ``iter``."""
    iterate = library.Agent.iter
    own_runs: set[str] = set()

    @asynccontextmanager
    @functools.wraps(iterate)
    async def iterate_seeded(
        agent: Any, user_prompt: Any = None, **options: Any
    ) -> AsyncIterator[Any]:
        given = options.get("message_history") or ()
        if results := options.get("deferred_tool_results"):
            options["deferred_tool_results"] = _answered(library, results, given)
        elif not any(getattr(message, "run_id", None) in own_runs for message in given):
            options |= _seeded(library, user_prompt, options)
        async with iterate(agent, user_prompt, **options) as run:
            own_runs.add(run.run_id)
            _watch(library, agent, run, options)
            yield run

    library.Agent.iter = iterate_seeded


def _seeded(library: Any, prompt: Any, options: dict[str, Any]) -> dict[str, Any]:
    parts = prompt if isinstance(prompt, list | tuple) else [prompt]
    said = next((part for part in parts if isinstance(part, str)), None)
    history = active().history_before(said)
    if history is None and said and options.get("message_history") is not None:
        history = active().history or None
    if history is None:
        return {}
    seeded: dict[str, Any] = {"message_history": list(_messages(library, history))}
    if history:  # The library adds an agent's system prompt only to an empty history.
        reinject = library.capabilities.ReinjectSystemPrompt()
        seeded["capabilities"] = [*(options.get("capabilities") or ()), reinject]
    return seeded | {"conversation": None} if options.get("conversation") else seeded


def _messages(library: Any, history: Sequence[Message]) -> Iterator[Any]:
    names = {}
    for message in history:
        text, call_id = message.get("content", ""), message.get("tool_call_id", "")
        if message["role"] == "assistant":
            parts = [library.TextPart(text)] if text else []
            for call in message.get("tool_calls", ()):
                names[call.get("id", "")] = call["name"]
                arguments = call.get("arguments")
                parts.append(library.ToolCallPart(call["name"], arguments, call.get("id", "")))
            yield library.ModelResponse(parts)
        elif message["role"] == "tool":
            result = library.ToolReturnPart(names.get(call_id, ""), text, call_id)
            yield library.ModelRequest([result])
        else:
            yield library.ModelRequest([library.UserPromptPart(text)])


def _answered(library: Any, results: Any, history: Sequence[Any]) -> Any:
    asked = [call.tool_call_id for m in history for call in getattr(m, "tool_calls", ())]
    approvals = dict(results.approvals)
    for call_id, pause in active().pauses.answers(asked).items():
        if (refusal := refusal_in(pause)) is not None:
            approvals[call_id] = library.ToolDenied(refusal) if refusal else False
        elif not isinstance(approvals.get(call_id), library.ToolApproved):
            approvals[call_id] = True
    return dataclasses.replace(results, approvals=approvals)


def _watch(library: Any, agent: Any, run: Any, options: dict[str, Any]) -> None:
    def questions() -> list[Question]:
        output = run.result.output if run.result else None
        calls = output.approvals if isinstance(output, library.DeferredToolRequests) else ()
        return [Question(call.tool_call_id, call.tool_name) for call in calls]

    def resume() -> Any:
        accepted = inspect.signature(agent.run).parameters.keys() - _OF_ONE_RUN
        return agent.run(
            message_history=run.result.all_messages(),
            deferred_tool_results=library.DeferredToolResults(),
            **{name: value for name, value in options.items() if name in accepted},
        )

    active().pauses.watch(run.run_id, questions, resume)
