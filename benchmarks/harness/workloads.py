"""Seeded agent traces in OpenTelemetry's GenAI conventions.

A task is a root span over model and tool calls in turn. Halfway through a workload the agent's
version changes and one tool fails more often, so that a review has something to find.
"""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from benchmarks.harness import wire
from benchmarks.harness.prose import Prose

NEEDLE = "zebra-needle-7731"
"""In a tool result of one task in a hundred."""

_TOOLS = (b"search_docs", b"query_orders", b"issue_refund", b"send_email")
_MODELS = (b"gpt-4o", b"gpt-4o-mini")
_MS = 1_000_000
_DAY = 86_400_000 * _MS
_TEXT = b'{"role": "%s", "parts": [{"type": "text", "content": "%s"}]%s}'
_CALL = (
    b'{"role": "assistant", "parts": [{"type": "text", "content": "%s"}, '
    b'{"type": "tool_call", "id": "%s", "name": "%s", "arguments": %s}]%s}'
)
_RESULT = b'{"role": "tool", "parts": [{"type": "tool_call_response", "id": "%s", "response": %s}]}'
_STOPPED, _CALLED = b', "finish_reason": "stop"', b', "finish_reason": "tool_call"'
_SYSTEM = _TEXT % (b"system", Prose(0).text(1000), b"")


@dataclass(frozen=True)
class Workload:
    spans: int
    """The last task is finished, so there may be a few more."""
    seed: int = 1
    """Workloads with different seeds share no id."""
    steps: int | None = 9
    """Model and tool calls in a task. ``None`` varies them: log-normal, median 10, at most 150."""
    history: bool = False
    """Each model call's input repeats the system prompt and the whole conversation so far."""
    at_once: int = 1
    """The spans of this many tasks are mixed."""
    days: float = 14
    end_ns: int = field(default_factory=time.time_ns)
    needles: bool = True
    mark: bytes = b""
    """Ends every task id and trace id."""
    text_bytes: int = 500
    """The mean size of a message or a tool result."""


def plain(spans: int, seed: int = 1, days: float = 14, needles: bool = True) -> Workload:
    """Ten spans a task, each with about 1 KB of text of its own."""
    return Workload(spans, seed, days=days, needles=needles)


def chat(spans: int, seed: int = 1, steps: int | None = None) -> Workload:
    """Fifty agents at once, which repeat their history on every call."""
    return Workload(spans, seed, steps, history=True, at_once=50)


class TaskFacts(NamedTuple):
    started_ns: int
    task_id: str
    trace_id: str
    steps: int
    has_needle: bool


class Span(NamedTuple):
    encoded: bytes
    input_tokens: int = 0
    output_tokens: int = 0
    ends: TaskFacts | None = None
    """Set on the root, which comes last, as an SDK exports it."""


def spans_of(workload: Workload) -> Iterator[Span]:
    rng, prose = random.Random(workload.seed), Prose(workload.seed)
    running: list[Iterator[Span]] = []
    begun = index = 0
    while running or begun < workload.spans:
        while len(running) < workload.at_once and begun < workload.spans:
            steps = workload.steps or min(round(rng.lognormvariate(2.3, 0.8)), 150) or 1
            running.append(_task(workload, index, begun / workload.spans, steps, rng, prose))
            begun, index = begun + steps + 1, index + 1
        task = running[int(rng.random() * len(running))]
        yield (span := next(task))
        if span.ends:
            running.remove(task)


def _task(
    workload: Workload, index: int, progress: float, steps: int, rng: random.Random, prose: Prose
) -> Iterator[Span]:
    trace_id = rng.randbytes(16 - len(workload.mark)) + workload.mark
    root_id, task_id = rng.randbytes(8), rng.randbytes(8).hex() + workload.mark.decode()
    size, model, is_later = workload.text_bytes, rng.choice(_MODELS), progress >= 0.5
    start = clock = workload.end_ns - round(workload.days * _DAY * (1 - progress))
    question = _TEXT % (b"user", prose.text(size), b"")
    history, success = [_SYSTEM, question], True
    has_needle = workload.needles and index % 100 == 0 and steps > 1
    for step in range(steps):
        ids, begin = (trace_id, rng.randbytes(8), root_id), clock + _MS
        if step % 2 == 0:
            tool, call_id = rng.choice(_TOOLS), b"call_%012x" % rng.getrandbits(48)
            arguments = b'{"query": "%s"}' % prose.text(size // 5 if workload.history else size)
            asked = history if workload.history else [_TEXT % (b"user", prose.text(size), b"")]
            messages, said = b"[%s]" % b", ".join(asked), prose.text(size)
            answer = _TEXT % (b"assistant", said, _STOPPED)
            if workload.history and step < steps - 1:
                answer = _CALL % (said, call_id, tool, arguments, _CALLED)
                history.append(_CALL % (said, call_id, tool, arguments, b""))
            tokens = len(messages) // 4 + rng.randrange(200, 800), rng.randrange(20, 300)
            clock = begin + rng.randrange(300, 3000) * _MS
            content = _chat_marks(model) + wire.attributes(
                {
                    "gen_ai.input.messages": messages,
                    "gen_ai.output.messages": b"[%s]" % answer,
                    "gen_ai.usage.input_tokens": tokens[0],
                    "gen_ai.usage.output_tokens": tokens[1],
                }
            )
            yield Span(wire.span(ids, b"chat " + model, (begin, clock), content), *tokens)
            continue
        needle = b" " + NEEDLE.encode() if has_needle and step == 1 else b""
        result = b'{"text": "%s%s"}' % (prose.text(size), needle)
        if workload.history:
            history.append(_RESULT % (call_id, result))
        clock = begin + rng.randrange(10, 800) * _MS
        error = None
        if rng.random() < (0.25 if is_later and tool == b"query_orders" else 0.03):
            error = b"TimeoutError", tool + b" timed out"
            success = success and rng.random() < 0.5
        content = _tool_marks(tool) + wire.attributes(
            {
                "gen_ai.tool.call.id": call_id,
                "gen_ai.tool.call.arguments": arguments,
                "gen_ai.tool.call.result": result,
            }
        )
        yield Span(wire.span(ids, b"execute_tool " + tool, (begin, clock), content, error))
    content = wire.attributes(
        {
            "gen_ai.operation.name": b"invoke_agent",
            "gen_ai.provider.name": b"openai",
            "gen_ai.agent.name": b"support-agent",
            "gen_ai.agent.version": b"v2" if is_later else b"v1",
            "gen_ai.request.model": model,
            "gen_ai.conversation.id": b"conv-%d-%06d" % (workload.seed, index // 3),
            "gen_ai.input.messages": b"[%s]" % question,
            "gen_ai.output.messages": b"[%s]"
            % (_TEXT % (b"assistant", prose.text(size), _STOPPED)),
            "task.id": task_id.encode(),
            "task.success": success,
        }
    )
    error = None if success else (b"TaskFailed", b"the task was not completed")
    name, times = b"invoke_agent support-agent", (start, clock + _MS)
    root = wire.span((trace_id, root_id, b""), name, times, content, error)
    yield Span(root, ends=TaskFacts(start, task_id, trace_id.hex(), steps, has_needle))


@cache
def _chat_marks(model: bytes) -> bytes:
    return wire.attributes(
        {
            "gen_ai.operation.name": b"chat",
            "gen_ai.provider.name": b"openai",
            "gen_ai.request.model": model,
            "gen_ai.response.model": model,
        }
    )


@cache
def _tool_marks(tool: bytes) -> bytes:
    return wire.attributes({"gen_ai.operation.name": b"execute_tool", "gen_ai.tool.name": tool})
