import pytest

from steptrace.event import notes
from steptrace_analysis.settings.schema import Settings
from steptrace_analysis.tasks.build import build_task, fall_silent
from steptrace_analysis.tasks.outcomes import nearest_outcome


def at(second):
    return f"2026-11-05T09:00:{second:02}.000000Z"


def build(*events, scores=(), **settings):
    steps = [{"task_id": "t", "step_id": f"s{n}", **event} for n, event in enumerate(events)]
    return build_task("t", steps, scores, Settings(**settings))


def score(value, **more):
    return {"task_id": "t", "name": "success", "value": value, "score_id": str(value), **more}


def test_one_event_can_be_a_step_a_model_call_and_a_tool_call():
    task = build({"selected": "pay", "model": "m", "input_tokens": 5, "tool_name": "pay"})
    assert (task["step_count"], task["model_calls"], task["tool_calls"]) == (1, 1, 1)


@pytest.mark.parametrize(
    "embedder",
    [
        {"model": "bge-m3", "attributes": {notes.EMBEDDING: True}},
        {"model": "text-embedding-3-small", "hook": "model"},
    ],
)
def test_an_embedder_is_never_the_tasks_model(embedder):
    first = {"kind": "model", "started_at": at(1), **embedder}
    assert build(first)["model"] is None
    task = build(first, {"kind": "model", "model": "gpt-4.1", "started_at": at(2)})
    assert (task["model"], task["model_calls"]) == ("gpt-4.1", 2)


def test_structure_is_not_counted_and_its_totals_are_not_added():
    task = build(
        {"kind": "task", "input_tokens": 7, "cost_usd": 1.0},
        {"kind": "model", "input_tokens": 7, "cost_usd": 1.0},
        {"terminal": "completed"},
    )
    assert (task["step_count"], task["input_tokens"], task["cost_usd"]) == (1, 7, 1.0)


def test_unknown_is_not_zero():
    task = build({"kind": "model", "model": "gpt-4.1", "cost_usd": 0.0})
    assert (task["cost_usd"], task["input_tokens"], task["latency_ms"]) == (None, None, None)
    assert (task["unpriced_calls"], task["calls_without_usage"]) == (1, 1)


@pytest.mark.parametrize("flip", [False, True])
def test_events_of_one_step_merge_and_the_later_end_wins(flip):
    events = [
        {"step_id": "a", "started_at": at(0), "tool_name": "pay", "attributes": {"x": 1, "y": 1}},
        {"step_id": "a", "started_at": at(0), "latency_ms": 5.0, "attributes": {"y": 2}},
    ]
    (step,) = build(*(events[::-1] if flip else events))["steps"]
    assert (step["kind"], step["latency_ms"], step["attributes"]) == ("tool", 5, {"x": 1, "y": 2})


def test_order_is_by_time_then_seq_and_an_untimed_step_follows_its_neighbour():
    task = build(
        {"step_id": "d", "started_at": at(9), "seq": 1},
        {"step_id": "a", "started_at": at(1), "seq": 5},
        {"step_id": "c", "seq": 7},
        {"step_id": "b", "started_at": at(1), "seq": 6},
        {"step_id": "0"},
    )
    assert [step["step_id"] for step in task["steps"]] == ["a", "b", "c", "d", "0"]


def test_the_last_terminal_is_the_one_that_ended_last():
    task = build(
        {"kind": "task", "started_at": at(0), "latency_ms": 9000.0, "terminal": "completed"},
        {"kind": "tool", "started_at": at(3), "terminal": "awaiting_approval"},
    )
    assert (task["outcome"], task["success"], task["success_basis"]) == (
        "completed",
        True,
        "declared",
    )


def test_a_declared_terminal_beats_one_inferred_from_the_same_trace():
    inferred = {"terminal": "completed", "derived": ["terminal"], "started_at": at(5)}
    declared = {"terminal": "escalated", "started_at": at(1), "trace_id": "a"}
    assert build(declared, {**inferred, "trace_id": "a"})["outcome"] == "escalated"
    assert build(declared, {**inferred, "trace_id": "b"})["outcome"] == "completed"


@pytest.mark.parametrize(
    ("terminal", "outcome"),
    [
        ("Awaiting-Approval", "awaiting_approval"),
        ("SUCCESS", "completed"),
        ("done", "completed"),
        ("unsuccessful", "failed"),
        ("not_completed", "failed"),
        ("STOP_NON_RETRYABLE", "failed"),
        ("approval_rejected", "failed"),
        ("max_steps", "budget_exhausted"),
        ("handed_off", "escalated"),
        ("转人工", "escalated"),
        ("needs_approval", "awaiting_approval"),
        ("banana", "unknown"),
    ],
)
def test_other_terminals_map_to_the_nearest(terminal, outcome):
    assert nearest_outcome(terminal) == outcome


def test_another_terminal_is_kept_as_the_reason():
    task = build({"terminal": "max_steps"})
    assert (task["outcome"], task["terminal_reason"]) == ("budget_exhausted", "max_steps")


@pytest.mark.parametrize(
    ("event", "outcome", "success"),
    [
        ({"kind": "task"}, "abandoned", False),
        ({"kind": "tool", "parent_id": "missing"}, "abandoned", False),
        ({"kind": "tool"}, "unreported", None),
        ({"goal": "refund"}, "unreported", None),
        ({"kind": "task", "success": True}, "abandoned", True),
    ],
)
def test_silence(event, outcome, success):
    task = build(event)
    assert task["outcome"] == "running"
    fall_silent(task)
    assert (task["outcome"], task["success"]) == (outcome, success)


def test_the_latest_verdict_wins():
    done = {"terminal": "completed", "success": True, "started_at": at(5)}
    assert build(done, scores=[score(0, created_at=at(9))])["success"] is False
    assert build(done, scores=[score(0, created_at=at(1))])["success"] is True
    assert build(done, scores=[score("fail", created_at=at(9))])["success_basis"] == "judged"


def test_escalation_is_a_success_only_by_setting():
    assert build({"terminal": "escalated"})["success"] is False
    assert build({"terminal": "escalated"}, escalated_is_success=True)["success"] is True


def test_a_recorded_answer_costs_nothing():
    task = build({"model": "gpt-4.1", "input_tokens": 9, "cost_usd": 2.0, "replayed": True})
    assert (task["cost_usd"], task["unpriced_calls"]) == (0, 0)
