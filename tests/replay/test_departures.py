from steptrace.event import notes
from steptrace_analysis.contract.service import Selection
from steptrace_app.terminal.task_view import task_view
from steptrace_replay.host.departures import departures

STEPS = [{"step_id": "t", "kind": "task"}, {"step_id": "p", "kind": "tool", "tool_name": "pay"}]


def test_each_what_if_has_a_sentence():
    plan = {
        "faults": [{"type": "error", "code": "NO", "tool": "pay", "times": 2}],
        "results": [{"step": "p", "value": {"paid": True}}],
        "stubs": {"mail": None},
        "real_tools": ["look"],
        "on_miss": "error",
        "from_step": 0,
        "policy": "/home/ada/strict.yaml",
    }
    assert departures(STEPS, plan) == [
        "pay gets the fault error:NO, 2 times.",
        'Step 1 (pay) returns {"paid":true}.',
        "An unrecorded call of mail gets the stub null.",
        "An unrecorded call of look runs for real.",
        "A call that was never recorded gets an error result.",
        "The model is live after step 0.",
        "The policy strict.yaml is enforced.",
    ]
    assert departures(STEPS, {"model": "recorded", "on_miss": "stop"}) == []


def test_a_value_is_redacted_and_cut():
    value = {"password": "hunter2-hunter2", "text": "word " * 999}
    [sentence] = departures(STEPS, {"results": [{"step": 1, "value": value}]})
    assert "[REDACTED:password]" in sentence
    assert len(sentence) < 150


def test_a_run_that_is_too_long_to_read_whole_says_what_was_injected(service):
    task = {"kind": "task", "attributes": {notes.WHAT_IF: ["The model is live.", 7]}}
    steps = [task, *({"tool_name": f"look{n}"} for n in range(501))]
    service.add_steps([step | {"task_id": "r", "replay_of": "t"} for step in steps])

    said = "What if: The model is live."
    assert said in map(str, task_view(service, "r", max_rows=5, max_chars=80))
    assert service.find_tasks(Selection("replay_of:t"))["tasks"][0]["notes"] == [said]
