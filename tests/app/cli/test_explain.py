import json
from collections import Counter

import pytest

from benchmarks.explain import explained, first_mistake, is_right, tally
from steptrace_analysis.contract.service import Selection
from steptrace_app.demo import traffic
from steptrace_collector.importers.reader import read_source
from steptrace_collector.importers.sources import find_sources
from tests import commands
from tests.servers import serving
from tests.support import shared, size

TAU = "corpus/tau-bench/gpt-4o-airline.json"


def imported(service, path):
    for chunk in read_source(*find_sources([path])):
        service.add_records(chunk.records)
    return list(service.iter_tasks(Selection("success:false")))


def test_the_demos_silent_failure_is_explained_by_the_command_and_the_route(tmp_path):
    with serving(tmp_path / "a.duckdb") as server:
        traffic.generate(server.url, tasks=80)
        answer = server.http.get("/v1/explain", params={"id": traffic.SILENT_TASK_ID}).json()
        printed = commands.run("explain", traffic.SILENT_TASK_ID, "--db", tmp_path / "a.duckdb")
        broken = server.service.explain(traffic.BROKEN_TASK_ID)["suspects"][0]
        assert server.http.get("/v1/explain", params={"id": "nobody"}).status_code == 404
    message = answer["suspects"][0]["message"]
    assert "with amount 459.0" in message
    assert message.endswith("that is the amount from query_order, here 45.9.")
    assert f"1. {message}" in printed.stdout
    assert (broken["kind"], broken["tool_name"]) == ("finding", "compensate_order")


@pytest.mark.sized
def test_a_benchmarks_own_expectations_name_the_first_mistake(service):
    runs = {
        f"case-{run['task_id']}-trial-{run['trial']}": run
        for run in json.loads(shared(TAU).read_text(encoding="utf-8"))
    }
    right = []
    for task in imported(service, shared(TAU))[:: size(8, 1)]:
        if marked := first_mistake(runs[task["task_id"].rpartition("-")[0]]):
            first = service.explain(task["task_id"])["suspects"][0]
            right.append((first["basis"], is_right(first, task, marked)))
    assert set(right) == {("expected", True)}


def test_tau2_bench_failures_name_the_action_that_was_left_out(service):
    failed = imported(service, shared("corpus/tau2-bench/telecom-gpt-4.1.json"))
    firsts = [service.explain(task["task_id"])["suspects"][0] for task in failed]
    assert Counter(first["basis"] for first in firsts) == {"expected": 22}
    assert "Never called refuel_data for L1002; it is expected." in [f["message"] for f in firsts]


@pytest.mark.sized
@pytest.mark.skipif(size(True, False), reason="`make test-full` runs it")
def test_blind_runs_beat_naming_the_first_write():
    counts = sum((tally(*run) for run in explained(shared(TAU), with_cases=True)), Counter())
    assert (counts["Runs"], counts["First write"]) == (112, 62)
    assert counts["First suspect"] >= 90
    assert counts["Likely and right"] >= 0.85 * counts["Likely"]
