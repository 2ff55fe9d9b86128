"""One suite for both implementations of the service."""

import uuid

import pytest

from steptrace_analysis.contract.errors import BadInputError, NotFoundError
from steptrace_analysis.contract.service import Selection
from steptrace_analysis.contract.task import TaskSummary


@pytest.fixture(params=["service", "server"])
def either(request):
    found = request.getfixturevalue(request.param)
    return getattr(found, "service", found)


@pytest.fixture
def name():
    return f"t-{uuid.uuid4().hex}"


def test_bad_events_are_named_and_the_rest_is_kept(either, name):
    receipt = either.add_steps([{"task_id": name}, {"task_id": name, "input_tokens": "many"}, {}])
    assert receipt["accepted"] == 1
    assert [item["position"] for item in receipt["rejected"]] == [1, 2]
    assert "input_tokens" in receipt["rejected"][0]["reason"]
    assert either.add_steps([{}])["accepted"] == 0
    assert either.get_task(name)["step_count"] == 1


@pytest.mark.parametrize("odd", ["a/../b", "订单 #7?x=1&y=%2F", "/", 'it\'s "$x"'])
def test_any_id_comes_back(either, name, odd):
    either.add_steps([{"task_id": name + odd, "step_id": odd, "tool_result": 2**70}])
    assert either.get_step(name + odd, odd)["tool_result"] == 2**70
    assert [t["task_id"] for t in either.find_tasks(Selection(name + odd))["tasks"]] == [name + odd]


def test_list_outline_and_task_agree(either, name):
    call = {"task_id": name, "tool_name": "pay", "tool_args": {}, "error_code": "NO_KEY"}
    either.add_steps([{**call, "seq": n, "reason_summary": "再试"} for n in range(3)])
    either.add_scores([{"task_id": name, "name": "tone", "value": "rude", "comment": "太冲"}])
    task, outline = either.get_task(name), either.get_outline(name)
    (listed,) = either.find_tasks(Selection(name))["tasks"]
    assert listed == {field: task[field] for field in TaskSummary.__annotations__}
    assert list(either.iter_tasks(Selection(name))) == [task]
    assert {**outline, "steps": []} == {**task, "steps": []}
    assert [either.get_step(name, step["step_id"]) for step in outline["steps"]] == task["steps"]


def test_a_long_task_is_paged(either, name):
    steps = [{"task_id": name, "seq": n, "tool_name": "t", "tool_result": [n]} for n in range(600)]
    either.add_steps([{"task_id": name, "kind": "task", "input": "start"}, *steps])
    whole = either.get_task(name)
    first, last = either.get_task(name, limit=400), either.get_task(name, offset=400, limit=400)
    assert (first["next_offset"], last["next_offset"], last["input"]) == (400, None, "start")
    assert first["steps"] + last["steps"] == whole["steps"]


def test_an_export_gives_the_same_task_elsewhere(server, service, name):
    server.service.add_steps([{"task_id": name, "tool_name": "t", "tool_result": "a\u2028b\nc"}])
    server.service.add_scores([{"task_id": name, "name": "success", "value": 1}])
    service.add_records(list(server.service.export(Selection(name))))
    assert service.get_task(name) == server.service.get_task(name)
    assert len(list(service.export(Selection()))) == 2


def test_failures_keep_their_class(either, name):
    with pytest.raises(NotFoundError, match=name):
        either.get_task(name)
    with pytest.raises(BadInputError, match="'nonsense'"):
        either.find_tasks(Selection(), cursor="nonsense")
    with pytest.raises(BadInputError, match="'soon'"):
        list(either.export(Selection(since="soon")))
