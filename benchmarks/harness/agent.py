"""An agent that records the same calls with steptrace and with OpenTelemetry's SDK.

Given a server's address, it prints the CPU time that each takes in the agent's thread.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import steptrace

TEXT = "The parcel left the depot on Tuesday, and has not been scanned since. " * 7
_HISTORY = [{"role": ("user", "assistant")[n % 2], "content": f"{n} {TEXT}"} for n in range(10)]
_ROUNDS, _TASKS, _CALLS = 9, 10, 30


def search(query: str, limit: int = 10) -> dict[str, Any]:
    return {"text": TEXT, "total": 3}


def ask(messages: list[dict[str, str]]) -> dict[str, Any]:
    return {
        "model": "gpt-4o",
        "choices": [{"message": {"role": "assistant", "content": TEXT}}],
        "usage": {"prompt_tokens": 900, "completion_tokens": 120},
    }


recorded_search, recorded_ask = steptrace.tool(search), steptrace.model(ask)


def run(question: str) -> str:
    """Thirty steps, with a history that grows."""
    messages = [{"role": "user", "content": question}]
    with steptrace.task("thirty", input=question) as task:
        for turn in range(15):
            messages.append(recorded_ask(messages)["choices"][0]["message"])
            messages.append({"role": "user", "content": recorded_search(f"page {turn}")["text"]})
        task.finish(output="done")
    return "done"


def main(url: str) -> None:
    # Here, so that a replay of this agent doesn't import them.
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    steptrace.configure(url=url, spool_mb=0)
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    span = provider.get_tracer("benchmark").start_as_current_span

    def traced_search() -> None:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "search",
            "gen_ai.tool.call.arguments": json.dumps({"query": TEXT, "limit": 10}),
        }
        with span("execute_tool search", attributes=attributes) as current:
            current.set_attribute("gen_ai.tool.call.result", json.dumps(search(TEXT)))

    def traced_ask() -> None:
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps(_HISTORY),
        }
        with span("chat", attributes=attributes) as current:
            answer = ask(_HISTORY)
            current.set_attributes(
                {
                    "gen_ai.output.messages": json.dumps([answer["choices"][0]["message"]]),
                    "gen_ai.response.model": answer["model"],
                    "gen_ai.usage.input_tokens": answer["usage"]["prompt_tokens"],
                    "gen_ai.usage.output_tokens": answer["usage"]["completion_tokens"],
                }
            )

    ways = {
        "sdk.tool": (steptrace.task, lambda: recorded_search(TEXT)),
        "sdk.tool.otel": (lambda: span("task"), traced_search),
        "sdk.model": (steptrace.task, lambda: recorded_ask(_HISTORY)),
        "sdk.model.otel": (lambda: span("task"), traced_ask),
    }
    samples: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(_ROUNDS):
        for name, (task, call) in ways.items():
            samples[name].append(_microseconds(task, call))
            steptrace.flush(60), provider.force_flush()
    run("Where is my parcel?")
    steptrace.flush(60)
    medians = {name: statistics.median(times) for name, times in samples.items()}
    print(json.dumps(medians | {"steps": len(ways) * _ROUNDS * _TASKS * _CALLS + 30}))


def _microseconds(task: Callable[[], Any], call: Callable[[], object]) -> float:
    started = time.thread_time()
    for _ in range(_TASKS):
        with task():
            for _ in range(_CALLS):
                call()
    return (time.thread_time() - started) / (_TASKS * _CALLS) * 1e6


if __name__ == "__main__":
    main(sys.argv[1])
