"""A real framework that replay has no hook for."""

import pytest

from steptrace_replay.cases.files import parse_cases
from steptrace_replay.cases.runner import Options, Runner
from steptrace_replay.host.checking import check_with_agent
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer
from tests.frameworks.matrix import PATH, python_of, record
from tests.ledger import keeping_a_ledger

AGENT, PYTHON = "bank_unhooked:handle", python_of("unhooked")
CASE = """
input: pay me
mock_tools: {compensate_order: {paid: 1}}
model_turns:
  - $reply: {tool_calls: [{name: compensate_order, arguments: {order_id: A-1, amount: 5}}]}
  - $reply: done
expected: {must_not_call: [compensate_order]}
"""


@pytest.fixture(scope="module")
def recorded(server, tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        keeping_a_ledger(tmp_path_factory.mktemp("unhooked"), monkeypatch) as ledger,
    ):
        record("unhooked", {"unhooked": "订单 A-1001 晚到了"}, server.url, monkeypatch)
        assert ledger.entries() == 4
        yield server.service.get_task("unhooked"), ledger


def run_case():
    with Runner(Options(AGENT, import_path=PATH, python=PYTHON)) as runner:
        [case] = runner.run(parse_cases(CASE, "case.yaml"))
    return case


def test_no_tool_runs_and_no_case_passes(recorded, level):
    task, ledger = recorded

    with Workers(PATH, python=PYTHON) as workers:
        replayer = Replayer(AGENT, workers)
        checked, (result, _) = check_with_agent(task, {}, replayer), replayer.replay(task, {})
    case = run_case()

    assert ledger.entries() == 0
    assert not checked["replayable"] and "query_order (bank.py:" in checked["lacks"][0], checked
    assert result["effect"] == "inconclusive" and "query_order" in result["summary"], result
    assert "@steptrace.tool on compensate_order" in case["trials"][0]["error"]


def test_the_fix_that_is_named_works(recorded, monkeypatch):
    task, ledger = recorded
    monkeypatch.setenv("DECORATED", "1")

    with Workers(PATH, python=PYTHON) as workers:
        result, _ = Replayer(AGENT, workers).replay(task, {})
    case = run_case()

    assert ledger.entries() == 0
    assert result["verdict"] == "identical", result
    assert case["trials"][0]["failures"][0]["actual"].startswith("called compensate_order")
