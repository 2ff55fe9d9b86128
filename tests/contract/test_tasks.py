"""Tasks, scores, replays and alerts come back as they went in."""

from datetime import UTC, datetime, timedelta

from steptrace_analysis.contract.records import Record
from steptrace_analysis.contract.service import Selection
from steptrace_analysis.contract.task import TaskSummary
from steptrace_app.demo import agent as demo
from steptrace_replay.host.replayer import replay_stored
from tests.app.traffic import add, tasks
from tests.sdk.recorder import recording
from tests.spans import CHAT, records, span, span_id, trace_id

ODD = "订单 '\\'' \"`{a:String}` %s $1 ?\n\t-- /* FORMAT CSV"


def test_odd_ids_and_empty_lists_come_back_in_every_view(service):
    call = {"task_id": ODD, "tool_name": "pay", "tool_args": {}, "error_code": "NO_KEY"}
    extras = [{}, {"candidates": []}, {"candidates": ["", ODD], "step_id": ODD}]
    service.add_steps([{**call, "seq": n, **extra} for n, extra in enumerate(extras)])
    service.add_scores([{"task_id": ODD, "name": "success", "value": v} for v in (False, True)])
    task, outline = service.get_task(ODD), service.get_outline(ODD)
    (listed,) = service.find_tasks(Selection(ODD))["tasks"]
    assert listed == {field: task[field] for field in TaskSummary.__annotations__}
    assert (listed["success"], listed["finding_types"]) == (True, ["retry_storm"])
    assert {**outline, "steps": []} == {**task, "steps": []}
    assert [step.get("candidates", "none") for step in outline["steps"]][:2] == ["none", []]
    assert service.get_step(ODD, task["steps"][2]["step_id"]) == task["steps"][2]


def test_a_record_that_breaks_assembly_is_set_aside_and_stops_nothing(service):
    broken = Record("span", trace_id(1), span_id(9), {"attributes": 7})
    service.add_records([*records(span(1, 1, CHAT), span(2, 1, CHAT)), broken])
    assert service.stats(Selection())["model_calls"] == 2
    assert service.get_task(trace_id(1))["model_calls"] == 1
    assert [(p["source"], p["count"]) for p in service.status()["set_aside"]] == [(trace_id(1), 1)]


def test_a_stopped_replay_is_stored_outside_production_figures(service):
    with recording() as recorder:
        demo.retrying("订单 A-1001 退款没到账", task_id="T")
    service.add_steps(recorder.events)

    result = replay_stored(service, "T", "steptrace_app.demo.agent:previous")

    miss = result["first_divergence"]
    assert [change["path"] for change in miss["changes"]] == ["idempotency_key"]
    assert (
        service.get_step(result["replay_task_id"], miss["step_id"])["error_code"] == "REPLAY_MISS"
    )
    assert service.get_task(result["replay_task_id"])["outcome"] == "failed"
    assert service.stats(Selection())["tasks"] == 1


def test_an_alert_fires_resolves_and_fires_again_across_a_restart(start):
    now, hour = datetime(2026, 11, 20, 8, tzinfo=UTC), timedelta(hours=1)
    rule = {"name": "Quiet 客服", "kind": "silence"}
    service = start(alerts={"rules": [rule]})

    def firing(at):
        watcher = service.alert_watcher("http://127.0.0.1:1")
        watcher.check(at)
        watcher.deliver(at)
        return [alert["resolved_at"] is None for alert in service.alerts()]

    add(service, tasks(1, now))
    assert firing(now + 5 * hour) == [True]
    service.close()
    service = start(alerts={"rules": [rule]})
    add(service, tasks(1, now + 6 * hour))
    assert firing(now + 6 * hour) == [False]
    assert firing(now + 11 * hour) == [True, False]
