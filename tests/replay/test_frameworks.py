"""Each example is recorded with its real library and exporter, and replayed with no provider."""

import os
import subprocess
import sys

import pytest

from steptrace_analysis.contract.service import Selection
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer
from tests.replay.provider import provider
from tests.support import ROOT

# As a script, but without the garbage collector, which slows the import of a large library.
RUN = "import gc, runpy; gc.disable(); runpy.run_path('with_%s.py', run_name='__main__')"
EXAMPLES = ["pydantic_ai", "openai_agents", "langchain", "openai", "anthropic"]


def told(result):
    return [result["summary"], *(d["message"] for d in result["divergences"]), result["printed"]]


@pytest.mark.parametrize("library", EXAMPLES)
def test_an_example_replays_and_runs_no_tool(library, server, monkeypatch):
    monkeypatch.chdir(ROOT / "examples")
    for name, value in {
        "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
        "OTEL_SERVICE_NAME": f"example-{library}",
        "STEPTRACE_URL": server.url,
        "LANGSMITH_TRACING": "false",
    }.items():
        monkeypatch.setenv(name, value)
    with provider(monkeypatch):
        command = [sys.executable, "-c", RUN % library, f"ticket-{library}", "订单 A-1001 晚到了"]
        printed = subprocess.run(
            command, env=os.environ | {"PYTHONUTF8": "1"}, check=True, stdout=subprocess.PIPE
        ).stdout
    assert printed.count(b"SHOP:") == 4
    task = server.service.get_task(f"ticket-{library}")
    in_production = server.service.stats(Selection())

    with Workers() as workers:
        replayer = Replayer(f"with_{library}:handle", workers, store=server.service)
        same, copy = replayer.replay(task, {})
        changed, _ = replayer.replay(task, {"results": [{"step": 2, "value": {"days_late": 9}}]})
        faulted, _ = replayer.replay(task, {"faults": [{"type": "timeout", "step": 5}]})

    assert same["verdict"] == "identical", told(same)
    # OpenInference takes the Agents SDK's instructions from the response, which here has none.
    assert len(same["notes"]) == (library == "openai_agents")
    assert same["outcome_after"] == "completed"
    assert (copy["model_calls"], copy["tool_calls"], copy["cost_usd"]) == (4, 4, 0)
    assert copy["tool_failures"] == task["tool_failures"]
    assert [d["type"] for d in changed["divergences"]] == ["what_if", "prompt"], told(changed)
    assert (changed["effect"], changed["divergences"][1]["step_number"]) == ("inconclusive", 4)
    # The Agents SDK hides every error from its model behind one text, so the run goes on as it did.
    after_fault = {"openai_agents": []}.get(library, ["crash"])
    assert [d["type"] for d in faulted["divergences"] if d["type"] in ("what_if", "crash")] == [
        "what_if",
        *after_fault,
    ], told(faulted)
    assert not any("SHOP:" in result["printed"] for result in (same, changed, faulted))
    assert server.service.stats(Selection()) == in_production
