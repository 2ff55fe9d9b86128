"""``steptrace replay`` beyond one stored task: cohorts, files, checks and policies."""

import json

import pytest
from typer.testing import CliRunner

from steptrace_analysis.contract.errors import BadInputError
from steptrace_app.cli.main import app
from steptrace_app.demo import agent as demo
from tests.sdk.recorder import recording
from tests.support import FIXTURES

RETRYING, FIXED = (f"--agent=steptrace_app.demo.agent:{name}" for name in ("retrying", "fixed"))


@pytest.fixture(scope="module")
def command(server):
    with recording() as recorder:
        for number in range(2):
            demo.retrying("订单 A-1001 退款没到账", task_id=f"cohort-{number}", goal="cohort")
        demo.previous("订单 A-1001 退款没到账", task_id="cohort-keyed", goal="cohort")
    server.service.add_steps(recorder.events)

    def command(*arguments):
        arguments = ["replay", *map(str, arguments), "--db", str(server.db)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return command


def test_a_cohort_sets_old_against_new(command):
    done = command("--query", "goal:cohort", FIXED, "--json")
    cohort = json.loads(done.stdout)
    assert (done.exit_code, cohort["better"], cohort["inconclusive"]) == (1, 2, 1)
    assert (cohort["before"]["tool_failures"], cohort["after"]["tool_failures"]) == (14, 2)
    assert 0 < cohort["after"]["cost_usd"] < cohort["before"]["cost_usd"] / 2
    groups = [(g["type"], sorted(g["task_ids"])) for g in cohort["divergences"]]
    assert groups == [("decision", ["cohort-0", "cohort-1"]), ("unrecorded_call", ["cohort-keyed"])]
    printed = command("--query", "goal:cohort", "--limit", 2, FIXED).stdout
    assert printed.startswith("2 replays: ")


def test_a_saved_task_replays_with_no_database(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("cohort-0", "--save", "task.json").exit_code == 0
    done = CliRunner().invoke(app, ["replay", "--file", "task.json", RETRYING, "--json"])
    assert (done.exit_code, json.loads(done.stdout)["verdict"]) == (0, "identical")
    assert [path.name for path in tmp_path.iterdir()] == ["task.json"]


def test_a_recording_of_the_first_format_still_replays():
    saved = FIXTURES / "formats" / "recording-1.json"
    done = CliRunner().invoke(app, ["replay", "--file", str(saved), FIXED, "--json"])
    result = json.loads(done.stdout)
    assert (result["verdict"], result["before"]["steps"]) == ("identical", 6)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "is no recording"),
        ('{"task_id": "T", "steps": [{"task_id": "T", "step_id": 1}]}', r"steps\[0\].step_id"),
        ('{"task_id": "T", "steps": []}', "does not hold all"),
        ('{"format": "steptrace-recording", "version": 2}', "upgrade steptrace"),
        ('{"format": "steptrace-recording", "version": "1"}', "'1', and not a whole number"),
    ],
)
def test_a_file_that_is_no_recording(command, tmp_path, content, said):
    (tmp_path / "task.json").write_text(content)
    with pytest.raises(BadInputError, match=said):
        command("--file", tmp_path / "task.json", RETRYING)


def test_a_check_runs_nothing_and_says_what_is_wrong(command):
    assert command("cohort-0", "--check").exit_code == 0
    done = command("cohort-0", "--check", "--set", "99=1")
    assert (done.exit_code, "no step 99" in done.stdout) == (1, True)


def test_a_sweep_prints_a_row_for_each_distinct_call(command):
    done = command("cohort-0", RETRYING, "--sweep", "--jobs", 1)
    rows = [line.split()[:2] for line in done.stdout.splitlines()]
    assert ["2", "query_order"] in rows
    assert sum(row[1:] == ["compensate_order"] for row in rows) == 1
    assert (done.exit_code, "crash" in done.stdout) == (1, True)


def test_a_policy_is_enforced_and_one_that_allows_all_changes_nothing(command, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("version: v1\nblocked_tools: [delete_order]")
    assert command("cohort-0", RETRYING, "--policy", policy).exit_code == 0
    policy.write_text("version: v2\ntool_policy: {compensate_order: {max_calls_per_task: 1}}")
    result = json.loads(command("cohort-0", RETRYING, "--policy", policy, "--json").stdout)
    assert result["first_divergence"]["step_number"] == 6
    assert (result["outcome_after"], result["findings_gone"]) == ("escalated", ["retry_storm"])


def test_an_agent_that_cannot_be_loaded_ends_a_cohort(command):
    with pytest.raises(BadInputError, match="no module 'absent'"):
        command("--query", "goal:cohort", "--agent", "absent:handle", "--jobs", 1)
