"""Frameworks that replay has no hook for, in an environment of their own (``make frameworks``)."""

import os
import subprocess

import pytest

from steptrace_replay.cases.files import parse_cases
from steptrace_replay.cases.runner import Options, Runner
from steptrace_replay.host.checking import check_with_agent
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer
from tests.replay.provider import provider
from tests.support import ROOT

PYTHON = ROOT / ".venv" / "frameworks" / "bin" / "python"
PATH = [str(ROOT / "tests" / "frameworks" / "agents"), str(ROOT / "examples")]
RUN = """
import gc, sys; gc.disable()
import tracing
from steptrace_replay.worker.session import finish
from with_%s import handle
with tracing.ticket(sys.argv[1]):
    finish(handle("订单 A-1001 晚到了"))
"""
CASE = """
input: pay me
mock_tools: {compensate_order: {paid: 1}}
model_turns:
  - $reply: {tool_calls: [{name: compensate_order, arguments: {order_id: A-1, amount: 5}}]}
  - $reply: done
expected: {must_not_call: [compensate_order]}
"""


def record(framework, task_id, server, ledger, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    monkeypatch.setenv("OTEL_SEMCONV_STABILITY_OPT_IN", "gen_ai_latest_experimental")
    with provider(monkeypatch):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(PATH)}
        subprocess.run([PYTHON, "-c", RUN % framework, task_id], env=environment, check=True)
    assert ledger.entries() == 4
    return server.service.get_task(task_id)


@pytest.mark.parametrize("framework", ["agent_framework", "adk", "strands"])
def test_no_tool_runs_and_no_case_passes(framework, level, server, ledger, monkeypatch):
    task = record(framework, f"unhooked-{framework}-{level}", server, ledger, monkeypatch)
    agent = f"with_{framework}:handle"

    with Workers(PATH, python=str(PYTHON)) as workers:
        replayer = Replayer(agent, workers)
        checked, (result, _) = check_with_agent(task, {}, replayer), replayer.replay(task, {})
    with Runner(Options(agent, import_path=PATH, python=str(PYTHON))) as runner:
        [case] = runner.run(parse_cases(CASE, "case.yaml"))

    assert ledger.entries() == 0
    assert not checked["replayable"] and "query_order (bank.py:" in checked["lacks"][0], checked
    assert result["effect"] == "inconclusive" and "query_order" in result["summary"], result
    assert "@steptrace.tool on compensate_order" in case["trials"][0]["error"]


@pytest.mark.parametrize("framework", ["agent_framework", "adk", "strands"])
def test_the_fix_that_is_named_works(framework, server, ledger, monkeypatch):
    task = record(framework, f"decorated-{framework}", server, ledger, monkeypatch)
    monkeypatch.setenv("DECORATED", "1")
    agent = f"with_{framework}:handle"

    with Workers(PATH, python=str(PYTHON)) as workers:
        result, _ = Replayer(agent, workers).replay(task, {})
    with Runner(Options(agent, import_path=PATH, python=str(PYTHON))) as runner:
        [case] = runner.run(parse_cases(CASE, "case.yaml"))

    assert ledger.entries() == 0
    # The traces of the other two lack their tools' results, so their replays stop at the first.
    assert result["verdict"] == "identical" or framework != "agent_framework", result
    assert "unmocked_tool" not in [divergence["type"] for divergence in result["divergences"]]
    assert case["trials"][0]["failures"][0]["actual"].startswith("called compensate_order")
