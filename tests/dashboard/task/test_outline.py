"""What decides the content of the Task page, without a browser."""

import pytest

from steptrace_analysis.contract.service import Selection
from steptrace_dashboard.shell.lookup import named_task
from steptrace_dashboard.task.context import messages_seen
from steptrace_dashboard.task.detail import step_detail
from steptrace_dashboard.task.neighbours import neighbour_links
from steptrace_dashboard.task.outline import outline


def rows_of(service, steps):
    service.add_steps([{"task_id": "t", "seq": n} | step for n, step in enumerate(steps)])
    return outline(service.get_task("t"))["rows"]


def test_orphans_and_cycles_each_get_one_row_after_their_parent(service):
    parents = {"a": "b", "b": "a", "self": "self", "orphan": "lost", "child": "orphan"}
    steps = [{"step_id": i, "parent_id": p, "tool_name": i} for i, p in parents.items()]

    rows = rows_of(service, steps)

    assert sorted(row["id"] for row in rows) == sorted(parents)
    for index, row in enumerate(rows):
        if "parent" in row:
            assert row["parent"] < index
            assert rows[row["parent"]]["id"] == parents[row["id"]]


def test_a_span_shows_only_where_an_error_arises(service):
    def span(name, parent, **more):
        return {"step_id": name, "parent_id": parent, "kind": "span", **more}

    rows = rows_of(
        service,
        [
            {"step_id": "root", "kind": "task"},
            span("quiet", "root"),
            span("passes-it-on", "root", error_type="Boom"),
            span("raises", "passes-it-on", error_type="Boom"),
        ],
    )

    assert [row["id"] for row in rows if "plumbing" not in row] == ["root", "raises"]


def test_in_a_transcript_a_call_saw_the_steps_before_it(service):
    def said(role, content):
        return [{"role": role, "content": content}]

    rows = rows_of(
        service,
        [
            {"kind": "message", "input": said("user", "refund me")},
            {"kind": "model", "output": said("assistant", "looking")},
            {"kind": "tool", "tool_name": "look", "tool_result": "found"},
            {"kind": "model", "output": said("assistant", "paying")},
            {"kind": "tool", "tool_name": "pay", "tool_result": "paid"},
        ],
    )

    step = service.get_step("t", rows[-1]["id"])
    seen = messages_seen(service, step, rows[rows[-1]["model"]]["id"])

    assert [message["content"] for message in seen] == ["refund me", "looking", "found"]


@pytest.mark.parametrize("sort", ["newest", "oldest", "steps"])
def test_neighbours_follow_the_list_even_when_tasks_start_together(service, sort):
    days = [1, 2, 2, 2, 3, 3, 4]
    service.add_steps(
        [
            {"task_id": f"t{n}", "tool_name": "x", "started_at": f"2026-01-0{day}T00:00Z"}
            for n, day in enumerate(days)
        ]
    )
    tasks = service.find_tasks(Selection(), sort=sort)["tasks"]
    links = [None, *(f"/task?id={task['task_id']}" for task in tasks), None]

    for index, task in enumerate(tasks):
        _, _, buttons = neighbour_links(service, task, Selection(), sort, {})
        assert [button[1].get("href") for button in buttons] == [links[index], links[index + 2]]


def test_what_a_pasted_text_names(service):
    trace = "ab" * 16
    service.add_steps(
        [
            {"task_id": "order-1", "trace_id": trace, "tool_name": "x"},
            {"task_id": "order-12", "tool_name": "x", "reason_summary": "needle"},
            {"task_id": "goal:odd id", "tool_name": "x"},
        ]
    )
    expected = {
        "order-1": "order-1",
        ' "order-12",\n': "order-12",
        trace.upper(): "order-1",
        "goal:odd id": "goal:odd id",
        "order-": None,
        "needle": None,
        " ": None,
        "x" * 5000: None,
    }

    assert {text: named_task(service, text) for text in expected} == expected


def test_a_step_names_its_redacted_fields(service):
    calls = [{"tool_args": {"password": "hunter2"}}, {"tool_args": {"order": "A-1"}}]
    service.add_steps([{"task_id": "t", "seq": n, "tool_name": "t"} | calls[n] for n in (0, 1)])

    shown = [str(step_detail(step, [], "UTC")) for step in service.get_task("t")["steps"]]

    assert ["redacted: tool_args" in text for text in shown] == [True, False]
