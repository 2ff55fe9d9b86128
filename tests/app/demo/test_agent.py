from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import pytest

from steptrace.times import to_iso
from steptrace_analysis.tasks.build import build_task
from steptrace_app.demo import agent, shop, traffic
from tests.replay.support import record, replay_here
from tests.support import size

NOW = datetime(2025, 11, 3, tzinfo=UTC)
MESSAGE = "订单 A-1001 退款没到账，请补偿"


@pytest.fixture(scope="module")
def tasks():
    events = defaultdict(list)
    simulation = traffic.Simulation(None, seed=0)
    simulation.delivery.emit = lambda event: events[event["task_id"]].append(event)
    for visit in traffic.visits(500, NOW, seed=0):
        simulation.serve(visit)
    return [build_task(task_id, own) for task_id, own in events.items()]


def test_the_traffic_is_varied(tasks):
    assert len(tasks) == 500
    assert {task["outcome"] for task in tasks} == {
        *("completed", "failed", "escalated", "budget_exhausted"),
        *("awaiting_approval", "unknown", "running"),
    }
    assert [len({task[key] for task in tasks}) for key in ("goal", "model", "version")] == [4, 3, 2]
    assert all(task["cost_usd"] > 0 for task in tasks)
    assert to_iso(NOW - timedelta(days=29)) < tasks[0]["started_at"] < to_iso(NOW - timedelta(27))
    assert max(task["last_event_at"] for task in tasks) < to_iso(NOW)


def test_the_new_version_is_a_regression_of_the_last_week(tasks):
    ran = Counter(task["version"] for task in tasks)
    completed = Counter(task["version"] for task in tasks if task["outcome"] == "completed")
    assert completed["1.9.0"] / ran["1.9.0"] < completed["1.8.0"] / ran["1.8.0"] - 0.1
    first = min(task["started_at"] for task in tasks if task["version"] == "1.9.0")
    assert first > to_iso(NOW - timedelta(days=7))


@pytest.mark.sized
def test_every_kind_of_task_replays_identically_on_its_own_version(tasks, monkeypatch):
    monkeypatch.setattr(shop, "scene", None)  # Any tool or model that ran would fail.
    kinds = {(t["version"], t["outcome"], t["error_code"], *t["tool_path"]): t for t in tasks}
    verdicts = Counter(
        replay_here(task, traffic.RELEASES[task["version"]])["verdict"]
        for task in size(kinds.values(), tasks)
    )
    assert verdicts == {"identical": size(len(kinds), 500)}


def test_the_fix_diverges_at_the_first_retry_and_ends_better(tasks):
    broken = tasks[-1]
    payouts = [step for step in broken["steps"] if step.get("tool_name") == "compensate_order"]
    assert (broken["task_id"], len(payouts)) == (traffic.BROKEN_TASK_ID, 7)
    result = replay_here(broken, agent.fixed)
    assert (result["verdict"], result["effect"]) == ("diverged", "better")
    assert result["summary"].startswith("better: retry storm gone")
    assert result["first_divergence"]["recorded_step_id"] == payouts[1]["step_id"]


@pytest.mark.parametrize("returned", [False, True])
def test_the_fix_stops_whether_the_refusal_is_raised_or_returned(monkeypatch, returned):
    if returned:
        order = {"status": "REFUND_FAILED", "retry_count": 1, "amount": 129.0}
        monkeypatch.setitem(agent.TOOLS, "query_order", lambda **_: order)
        monkeypatch.setitem(agent.TOOLS, "compensate_order", lambda **_: {"code": "KEY_REQUIRED"})
    task = record(agent.fixed, MESSAGE)
    assert (task["outcome"], task["terminal_reason"]) == ("escalated", "STOP_NON_RETRYABLE")
    assert "人工" in task["output"]
    assert record(agent.retrying, MESSAGE)["outcome"] == "budget_exhausted"
