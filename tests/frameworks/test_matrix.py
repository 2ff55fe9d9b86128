"""Each framework's agents are recorded once, and replayed with no provider and no MCP server."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from steptrace_replay.cases.files import parse_cases
from steptrace_replay.cases.runner import Options, Runner
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer
from tests.frameworks.matrix import PATH, PROMPT, python_of, record
from tests.ledger import Ledger, keeping_a_ledger

COMMON = ["plain", "streaming", "structured", "stdio", "http"]
FEATURES = {
    "adk": [*COMMON, "later", "approval", "handoff", "callback"],
    **dict.fromkeys(["strands", "agent_framework"], (*COMMON, "later", "approval")),
    **dict.fromkeys(["pydantic_ai", "langgraph", "openai_agents", "loop"], COMMON),
}
CASE = """
input: "stdio: close my account"
mock_tools: {close_account: Closed.}
model_turns:
  - $reply: {tool_calls: [{name: close_account, arguments: {customer: Wu}}]}
  - $reply: '{"text": "It is closed."}'
expected: {must_call: [close_account]}
"""


@dataclass
class Recorded:
    framework: str
    tasks: dict
    replayer: Replayer
    ledger: Ledger


@pytest.fixture(scope="module", params=FEATURES)
def recorded(request, server, tmp_path_factory):
    framework = request.param
    runs = {
        f"matrix-{framework}-{name}": f"{name}: 订单 A-1001 晚到了" for name in FEATURES[framework]
    }
    if "later" in FEATURES[framework]:
        runs = {f"matrix-{framework}-earlier": "later: my parcel is late"} | runs
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        keeping_a_ledger(tmp_path_factory.mktemp(framework), monkeypatch) as ledger,
    ):
        record(framework, runs, server.url, monkeypatch)
        assert ledger.entries() == 4 * len(runs) - ("callback" in FEATURES[framework])
        tasks = {n: server.service.get_task(f"matrix-{framework}-{n}") for n in FEATURES[framework]}
        with Workers(PATH, python=python_of(framework)) as workers:
            replayer = Replayer(f"bank_{framework}:handle", workers, timeout_s=200)
            yield Recorded(framework, tasks, replayer, ledger)


def told(result):
    return "\n".join([result["summary"], *map(str, result["divergences"]), result["printed"]])


def test_each_call_is_recorded_once_with_its_result(recorded):
    for feature, task in recorded.tasks.items():
        calls = [step for step in task["steps"] if step["kind"] == "tool"]
        names = [call["tool_name"].removeprefix("bank_") for call in calls]
        assert names == ["query_order"] * 2 + ["compensate_order"] * 2, feature
        assert task["input"] == f"{feature}: 订单 A-1001 晚到了"
        assert (task["outcome"], task["model_calls"]) == ("completed", 4 + (feature == "handoff"))
        assert "days_late" in str(calls[0]["tool_result"])
        assert "Paid" in str(calls[3]["tool_result"])
        assert task["tool_failures"] == 1, feature


def test_each_run_replays_as_it_was(recorded):
    results = {name: recorded.replayer.replay(task, {}) for name, task in recorded.tasks.items()}

    others = [f"{n}: {told(r)}" for n, (r, _) in results.items() if r["verdict"] != "identical"]
    assert not others, "\n".join(others)
    assert {copy["tool_calls"] for _, copy in results.values()} == {4}
    assert recorded.ledger.entries() == 0


def test_a_changed_agent_diverges_at_its_step(recorded):
    Path("prompt.txt").write_text("You are a strict refund agent.")
    try:
        reworded, _ = recorded.replayer.replay(recorded.tasks["plain"], {})
    finally:
        Path("prompt.txt").write_text(PROMPT)
    plan = {"results": [{"step": 2, "value": {"days_late": 9}}]}
    misled, _ = recorded.replayer.replay(recorded.tasks["stdio"], plan)

    def steps(result):
        return [(found["type"], found["step_number"]) for found in result["divergences"]]

    assert steps(reworded) == [("prompt", 1)], told(reworded)
    assert steps(misled) == [("what_if", 2), ("prompt", 4)], told(misled)
    assert recorded.ledger.entries() == 0


def test_a_case_mocks_a_tool_of_an_mcp_server(recorded):
    options = Options(
        recorded.replayer.agent, import_path=PATH, python=python_of(recorded.framework)
    )
    with Runner(options) as runner:
        [case] = runner.run(parse_cases(CASE, "case.yaml"))

    assert case["status"] == "passed", case
    assert recorded.ledger.entries() == 0


@pytest.mark.parametrize(
    ("framework", "variables"),
    [("adk", {"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"}), ("strands", {})],
)
def test_older_spans_replay_too(framework, variables, server, ledger, monkeypatch):
    task_id = f"matrix-{framework}-older"
    record(framework, {task_id: "订单 A-1001 晚到了"}, server.url, monkeypatch, variables)
    task, ran = server.service.get_task(task_id), ledger.entries()

    with Workers(PATH, warm=False, python=python_of(framework)) as workers:
        result, _ = Replayer(f"bank_{framework}:handle", workers, 200).replay(task, {})

    assert (ran, task["model_calls"], task["tool_calls"], task["tool_failures"]) == (4, 4, 4, 1)
    assert result["verdict"] == "identical", told(result)
    assert not any("not compared" in note for note in result["notes"])
    assert ledger.entries() == 0
