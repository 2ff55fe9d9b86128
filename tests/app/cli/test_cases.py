"""``case``, ``eval`` and ``backtest``, in this process but for the agent."""

import json
from contextlib import nullcontext
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.service import Selection
from steptrace_analysis.evals.runs import arrange
from steptrace_app.cli.main import app
from steptrace_replay.cases.files import load_suite
from tests.support import FIXTURES, ROOT, shared

AGENT = "--agent=tests.replay.cases.agents:scripted"


@pytest.fixture
def steptrace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def write(folder, name, script):
    folder.mkdir(exist_ok=True)
    case = {"input": script, "mock_tools": {"weather": {"error": "\x1b[31m<b>"}}}
    (folder / f"{name}.yaml").write_text(json.dumps(case | {"expected": {"must_call": "weather"}}))


def test_reports_a_baseline_and_stored_results(steptrace, tmp_path, service, monkeypatch):
    monkeypatch.setattr(
        "steptrace_app.cli.eval.open_service", lambda *_, **__: nullcontext(service)
    )
    suite = tmp_path / "cases"
    for name, script in {"good": ["Paris"], "known": [], "slips": ["Paris", "reply"]}.items():
        write(suite, name, script)
    stored = ("--db", "x", "--version", "v1")

    first = steptrace("eval", suite, AGENT, "--repeat=2", "--save=base.json", *stored)
    assert first.exit_code == 1
    for line in ("FAIL  known  0 of 2", "Actual trajectory:", "66.7%", "k=2: 0.667", "$0.00"):
        assert line in first.output
    assert steptrace("eval", suite, AGENT, "--baseline=base.json").exit_code == 0

    write(suite, "slips", ["Paris", "raise"])
    (suite / "good.yaml").unlink()
    last = steptrace(
        "eval", suite, AGENT, "--baseline=base.json", "--junit=j.xml", "--json", *stored
    )
    report = json.loads(last.stdout)
    assert last.exit_code == 1
    assert report["baseline"] == {"regressions": ["slips"], "improvements": [], "missing": ["good"]}
    assert (report["mean_steps"], report["tool_failure_rate"]) == (0.5, 1)
    xml = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert [xml.get(name) for name in ("tests", "failures", "skipped")] == ["2", "1", "1"]
    assert "ZeroDivisionError" in xml.find("testcase[@name='slips']/failure").text

    cells = arrange(service.find_tasks(Selection("origin:eval"))["tasks"])["v1"]
    assert {name: (cell.passed, len(cell.trials)) for name, cell in cells.items()} == {
        "good": (2, 2),
        "known": (0, 1),
        "slips": (0, 1),
    }
    assert service.stats(Selection())["tasks"] == 0


def test_what_cannot_run_is_no_failed_check(steptrace, tmp_path):
    write(tmp_path / "cases", "a", [])
    missing = steptrace("eval", "cases", "--agent=nowhere:run")
    assert (missing.exit_code, "There is no module 'nowhere'" in missing.output) == (2, True)
    for option, message in [("--baseline", "is no report"), ("--policy", "a.yaml:1: unknown key")]:
        with pytest.raises(BadInputError, match=message):
            steptrace("eval", "cases", AGENT, option, "cases/a.yaml")


def test_a_search_makes_a_suite_and_keeps_edited_files(steptrace, tmp_path, service, monkeypatch):
    monkeypatch.setattr("steptrace_app.cli.case.open_service", lambda *_: nullcontext(service))
    for task_id, answer in [("../t1", "rejected"), ("t2", "rejected"), ("t3", "approved")]:
        call = {"tool_name": "pay", "tool_args": {"amount": 900}, "approval_result": answer}
        events = [{"kind": "task", "input": "退款", "terminal": "escalated"}, call]
        service.add_steps([event | {"task_id": task_id} for event in events])

    assert steptrace("case", "--query=approval:rejected").exit_code == 0
    suite = load_suite([tmp_path / "cases"])
    assert [case.expectations[0].wanted for case in suite] == ["never calls pay(amount=900)"] * 2

    edited = tmp_path / "cases" / "t2.yaml"
    assert steptrace("case", "t2").stdout == edited.read_text()
    edited.write_text("edited")
    assert "Kept" in steptrace("case", "--query=approval:rejected").output
    with pytest.raises(BadInputError, match="--force"):
        steptrace("case", "t2", "-o", "cases")
    assert edited.read_text() == "edited"


def test_the_tau_bench_figures(steptrace, tmp_path):
    runs = shared("corpus/tau-bench/gpt-4o-airline.json")
    assert steptrace("import", runs, "--db=tau.duckdb").exit_code == 0
    (tmp_path / "p.yaml").write_text("tool_policy: {book_reservation: {max_calls_per_task: 1}}")
    result = json.loads(steptrace("backtest", "p.yaml", "--db=tau.duckdb", "--json").stdout)
    figures = ("tasks", "tool_calls", "stopped", "stopped_successes", "cost_after_stop_usd")
    assert [result[name] for name in figures] == [200, 1164, 15, 1, None]

    sample = steptrace("backtest", FIXTURES / "specs" / "policy.yaml", "--db=tau.duckdb").output
    assert "No selected task called compensate_order" in sample

    review = json.loads(steptrace("report", "--db=tau.duckdb", "--json").stdout)
    assert [round(rate["value"], 3) for rate in review["after"]["pass_k"]] == [
        0.42,
        0.273,
        0.22,
        0.2,
    ]
