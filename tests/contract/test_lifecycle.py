import json

import pytest

from steptrace.times import now_iso
from steptrace_analysis.contract.errors import BadInputError, NotFoundError
from steptrace_analysis.contract.service import Deletion, Selection
from steptrace_replay.host.readiness import check_replayable
from tests.collector.otlp import corpus
from tests.contract.contents import all_text
from tests.spans import AGENT, CHAT, records, span, span_id, trace_id

OLD = "2020-01-01T00:00:00Z"


def ids(service):
    return {task["task_id"] for task in service.find_tasks(Selection("origin:*"))["tasks"]}


@pytest.fixture
def filled(service):
    service.add_steps(
        [
            {"task_id": "hers", "user_id": "ann", "tool_name": "t", "trace_id": trace_id(1)},
            {"task_id": "hers-again", "replay_of": "hers", "origin": "replay"},
            {"task_id": "hers-again-2", "replay_of": "hers-again", "origin": "replay"},
            {"task_id": "other", "user_id": "Ann", "ts": OLD},
        ]
    )
    service.add_records(records(span(1, 1, {**CHAT, "note": "hers too"})))
    service.add_scores([{"task_id": "hers", "name": "tone", "value": 1, "comment": "hers"}])
    return service


def test_nothing_is_left_of_a_deleted_task(filled, db):
    by_trace = filled.delete(Deletion((trace_id(1),), dry_run=True))
    assert (by_trace["task_ids"], by_trace["replays"]) == (["hers"], 2)
    assert len(ids(filled)) == 4
    assert filled.delete(Deletion(user_id="ann"))["task_ids"] == ["hers"]
    filled.rebuild()
    assert ids(filled) == {"other"}
    left = all_text(filled, db)
    assert ("other" in left, "hers" in left, trace_id(1) in left) == (True, False, False)


def test_all_conditions_must_hold_and_one_is_needed(filled):
    assert filled.delete(Deletion(user_id="ann", before="365d"))["tasks"] == 0
    assert filled.delete(Deletion(user_id="", before="365d"))["tasks"] == 0
    assert filled.delete(Deletion(before="365d"))["task_ids"] == ["other"]
    with pytest.raises(BadInputError, match="say what to delete"):
        filled.delete(Deletion())
    with pytest.raises(NotFoundError, match="'her'"):
        filled.delete(Deletion(("her",)))


def test_a_task_leaves_a_shared_trace_to_the_others(service, db):
    spans = [span(1, 1)]
    for number, name in ((2, "hers"), (4, "kept"), (6, "kept-too")):
        spans.append(span(1, number, {**AGENT, "task.id": name}, parent=1))
        spans.append(span(1, number + 1, {**CHAT, "note": name}, parent=number))
    service.add_records(records(*spans))
    kept = service.get_task("kept")
    with pytest.raises(BadInputError, match="holds several tasks"):
        service.delete(Deletion((trace_id(1),)))
    service.delete(Deletion(("hers",)))
    assert ids(service) == {"kept", "kept-too"}
    assert service.get_task("kept") == kept
    left = all_text(service, db)
    assert ("hers" in left, span_id(3) in left) == (False, False)


def test_retention_is_off_by_default_and_deletes_by_age(service, start):
    service.add_steps([{"task_id": "old", "ts": OLD}, {"task_id": "new", "ts": "2099-01-01"}])
    service.add_records(records(span(5, 1, {"http.route": "/no-agent-here"})))
    service.lifecycle.apply_retention()
    assert ids(service) == {"old", "new"}
    service.close()
    service = start(retention={"days": 1e-9})
    service.lifecycle.apply_retention_hourly()
    assert [record.stream for record in service.export(Selection())] == ["new"]


def test_expired_payloads_leave_every_figure_as_it_was(start, db):
    service = start(retention={"payload_days": 1e-9})
    sent = [r for run in corpus.RUNS if "/storm" in run for r in corpus.records(run)]
    service.add_records(sent)
    service.add_steps([{"task_id": "new", "ts": "2099-01-01", "tool_result": "kept"}])
    service.add_steps([{"task_id": "sdk", "ts": now_iso(), "kind": "task", "input": "晚到了"}])
    before = service.stats(Selection(), group_by="model")
    service.lifecycle.apply_retention()
    service.rebuild()
    assert service.stats(Selection(), group_by="model") == before
    assert service.stats(Selection("finding:retry_storm"))["tasks"] == before["tasks"] - 2
    left = all_text(service, db)
    assert ("晚到了" in left, "A-1001" in left, "kept" in left) == (False, False, True)
    assert not check_replayable(service.get_task("sdk"))["replayable"]
    service.add_records(sent)
    assert service.stats(Selection(), group_by="model") == before


def test_payloads_that_arrive_after_an_expiry_expire_too(start, db):
    service = start(retention={"payload_days": 1e-9})
    service.add_steps([{"task_id": name, "ts": OLD, "input": "first"} for name in "abc"])
    service.add_records(records(span(1, 1, CHAT)))
    service.lifecycle.apply_retention()
    service.add_steps([{"task_id": "a", "tool_name": "t", "tool_result": "belated"}])
    service.add_scores([{"task_id": "b", "name": "tone", "value": 1, "comment": "belated"}])
    service.add_records(records(span(1, 2, {**CHAT, "note": "belated"}, parent=1)))
    service.add_records(records(span(2, 1, {**CHAT, "task.id": "c", "note": "belated"})))
    before = service.stats(Selection())
    service.lifecycle.apply_retention()
    left = all_text(service, db)
    assert ("belated" in left, service.stats(Selection())) == (False, before)
    service.lifecycle.apply_retention()
    assert all_text(service, db) == left


def test_a_deletion_leaves_the_span_of_another_task_that_it_drew_on(service):
    answer = {"type": "ai", "content": "ok", "response_metadata": {"id": "r-1"}}
    output = json.dumps({"outputs": {"messages": [answer]}})
    node = {"traceloop.span.kind": "task", "traceloop.entity.output": output, "task.id": "outer"}
    call = CHAT | {"gen_ai.response.id": "r-1", "task.id": "inner"}
    service.add_records(records(span(1, 1, node), span(1, 2, call, parent=1)))
    assert span_id(1) in service.get_task("inner")["steps"][0]["sources"]
    outer = service.get_task("outer")
    service.delete(Deletion(("inner",)))
    assert service.get_task("outer") == outer
