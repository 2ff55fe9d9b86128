import time

from steptrace_analysis.contract.service import Selection
from tests.spans import AGENT, CHAT, records, span, span_id, trace_id


def listed(service):
    return {t["task_id"]: t["model_calls"] for t in service.find_tasks(Selection())["tasks"]}


def sdk_task(task_id, trace, number):
    return {
        "task_id": task_id,
        "trace_id": trace_id(trace),
        "step_id": span_id(number),
        "kind": "task",
        "input": task_id,
        "started_at": "2026-11-05T09:00:00.5Z",
        "terminal": "escalated",
    }


def test_a_task_id_that_arrives_last_renames_the_task(service):
    service.add_records(records(span(1, 2, CHAT, parent=1)))
    assert listed(service) == {trace_id(1): 1}
    service.add_records(records(span(1, 1, {**AGENT, "task.id": "ticket-7"})))
    assert listed(service) == {"ticket-7": 1}
    assert service.get_task(trace_id(1))["task_id"] == "ticket-7"


def test_children_are_visible_at_once_and_nest_when_the_root_arrives(service):
    now = time.time_ns()
    service.add_records(records(span(1, 2, CHAT, parent=1, start_ns=now)))
    early = service.get_task(trace_id(1))
    assert (early["outcome"], early["incomplete"], early["step_count"]) == ("running", True, 1)
    service.add_records(records(span(1, 1, AGENT, start_ns=now, seconds=3)))
    task = service.get_task(trace_id(1))
    assert (task["outcome"], task["incomplete"]) == ("completed", False)
    assert task["steps"][1]["parent_id"] == task["steps"][0]["step_id"]


def test_a_root_that_never_comes_lowers_the_success_rate(service):
    service.add_records(records(span(1, 2, CHAT, parent=1)))
    assert service.get_task(trace_id(1))["outcome"] == "abandoned"
    assert service.stats(Selection())["success_rate"] == 0


def test_several_traces_form_one_task_even_if_their_span_ids_repeat(service):
    for trace in (1, 2):
        root = span(trace, 1, {**AGENT, "steptrace.task_id": "resumed"})
        service.add_records(records(root, span(trace, 2, {**CHAT, "run": trace}, parent=1)))
        assert listed(service) == {"resumed": trace}
    calls = [step for step in service.get_outline("resumed")["steps"] if step["kind"] == "model"]
    assert [service.get_step("resumed", s["step_id"])["attributes"]["run"] for s in calls] == [1, 2]


def test_a_trace_with_nothing_to_count_is_no_task(service):
    service.add_records(records(span(1, 1, {"http.method": "GET"})))
    assert listed(service) == {}


def test_host_spans_join_the_sdk_task_which_keeps_its_own_input_and_outcome(service):
    service.add_records(records(span(1, 1, seconds=9), span(1, 3, CHAT, parent=2)))
    service.add_steps([{**sdk_task("mine", 1, 2), "parent_id": span_id(1)}])
    task = service.get_task("mine")
    assert listed(service) == {"mine": 1}
    assert (task["input"], task["outcome"]) == ("mine", "escalated")


def test_tasks_in_one_host_trace_each_get_the_spans_below_them(service):
    service.add_steps([sdk_task("a", 1, 2), sdk_task("b", 1, 3)])
    service.add_records(
        records(
            span(1, 1, seconds=9),
            span(1, 4, CHAT, parent=2),
            span(1, 5, parent=3),
            span(1, 6, {**CHAT, "note": "only-in-b"}, parent=5),
            span(1, 7, CHAT, parent=5),
        )
    )
    assert listed(service) == {"a": 1, "b": 2}
    assert [t["task_id"] for t in service.find_tasks(Selection("only-in-b"))["tasks"]] == ["b"]
    assert len(service.find_tasks(Selection(trace_id(1)))["tasks"]) == 2


def test_a_score_may_come_first_and_name_the_trace(service):
    service.add_scores([{"task_id": trace_id(1), "name": "success", "value": False}])
    assert listed(service) == {}
    service.add_records(records(span(1, 1, {**AGENT, "task.id": "t"}), span(1, 2, CHAT, parent=1)))
    task = service.get_outline("t")
    assert (task["outcome"], task["success"], len(task["scores"])) == ("completed", False, 1)


def test_a_verdict_can_be_changed_back(service):
    service.add_steps([{"task_id": "t", "terminal": "failed"}])
    for value in (True, False, True):
        service.add_scores([{"task_id": "t", "name": "success", "value": value}])
        assert service.get_outline("t")["success"] is value


def test_an_evaluation_span_scores_the_trace_that_it_links_to(service):
    service.add_records(records(span(1, 1, CHAT)))
    verdict = {"evaluations.0.evaluation.name": "success", "evaluations.0.evaluation.score": 0}
    link = {"traceId": trace_id(1), "spanId": span_id(1)}
    service.add_records(records({**span(2, 1, verdict), "links": [link]}))
    assert listed(service) == {trace_id(1): 1}
    assert service.get_task(trace_id(1))["success"] is False
