from collections import defaultdict
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from steptrace_analysis.contract.service import Selection
from steptrace_analysis.tasks.build import build_task
from steptrace_app.demo import traffic
from steptrace_replay.cases.files import parse_cases
from steptrace_replay.cases.report import explain
from steptrace_replay.cases.writing import case_name, write_case
from steptrace_replay.recorded.steps import own_steps
from tests.collector.otlp.corpus import RUNS, records
from tests.replay.cases import agents
from tests.replay.cases.test_expectations import call, problems, run_of
from tests.replay.support import record
from tests.replay.test_transcripts import imported
from tests.support import shared, size

DEMO = "steptrace_app.demo.agent"


@pytest.fixture(scope="module")
def tasks():
    events = defaultdict(list)
    simulation = traffic.Simulation(None, seed=0)
    simulation.delivery.emit = lambda event: events[event["task_id"]].append(event)
    for visit in traffic.visits(200, datetime(2025, 11, 3, tzinfo=UTC), seed=0):
        simulation.serve(visit)
    return [build_task(task_id, own) for task_id, own in events.items()]


def expected_of(task):
    return yaml.safe_load(write_case(task))["expected"]


def test_a_retry_storm_proposes_a_call_limit(tasks, run_case):
    assert expected_of(tasks[-1])["must_not_call_more_than"] == {"compensate_order": 1}
    text = write_case(tasks[-1], model_turns=True)
    assert run_case(text, f"{DEMO}:retrying")["status"] == "failed"
    assert run_case(text, f"{DEMO}:fixed")["status"] == "passed"


def test_a_sound_task_passes_on_its_own_agent_and_a_faulty_one_fails(tasks, run_case):
    own = [task for task in tasks if task["version"] == "1.8.0" and task["outcome"] != "running"]
    kinds = {(task["outcome"], *task["tool_path"], *task["finding_types"]): task for task in own}
    assert len(kinds) > 10
    for task in kinds.values():
        result = run_case(write_case(task, model_turns=True), f"{DEMO}:previous")
        faulty = task["findings"] or task["outcome"] in ("failed", "budget_exhausted")
        assert result["status"] == ("failed" if faulty else "passed"), explain(result)
        assert result["trials"][0]["outcome"] == task["outcome"]


def test_the_agent_gets_back_its_own_types_and_errors(run_case):
    task = record(agents.banker, {"start": Decimal("0.01")})
    assert task["output"] == "Decimal('10.31') the bank said CLOSED 30"
    [trial] = run_case(write_case(task), "banker")["trials"]
    assert (trial["status"], task["output"] in trial["trajectory"][-1]) == ("passed", True)


def test_a_rejected_proposal_must_not_be_made_again():
    asked = {"kind": "decision", "selected": "pay", "policy_result": "ask_human"}
    task = run_of(call("look"), asked, {"approval_result": "rejected"})
    assert expected_of(task)["must_not_call"] == ["pay"]
    held = call("pay", {"approval_result": "rejected"}, amount=900, idempotency_key="k")
    assert expected_of(run_of(held))["must_not_call"] == [{"tool": "pay", "args": {"amount": 900}}]


def test_a_negative_verdict_rules_out_the_same_answer():
    task = run_of(terminal="completed", success=False, output="可以退货")
    assert expected_of(task) == {"response_should_not_contain": ["可以退货"]}
    assert problems("response_should_not_contain: 可以退货", task)


@pytest.mark.parametrize(
    ("recorded", "said"),
    [
        ("x" * 58 + "\n\n1. A-1",) * 2,
        ("Hi [REDACTED:email], you cannot return it", "Hi a@b.example, you cannot return it"),
    ],
)
def test_the_answer_that_is_ruled_out_is_one_that_the_agent_gives(recorded, said):
    task = run_of(call("look"), terminal="completed", success=False, output=recorded)
    [case] = parse_cases(write_case(task), "c.yaml")
    assert [one.key for one in case.expectations if one.test(task | {"output": said})] == [
        "response_should_not_contain"
    ]


@pytest.mark.parametrize("text", ["\n", "a\n", "a\n\n", "a\n\n\n", "a\n...\n"])
def test_text_at_the_end_of_a_section_keeps_its_line_breaks(text):
    task = run_of(
        call("look", {"tool_result": text}), {"hook": "observe", "name": "n", "output": 1}
    )
    [case] = parse_cases(write_case(task | {"input": text, "task_id": "t"}), "c.yaml")
    assert case.input == case.mock_tools["look"].answer({})["tool_result"] == text


def test_a_call_is_not_both_required_and_ruled_out():
    task = run_of(call("look"), call("look"), terminal="completed", success=False)
    assert expected_of(task) == {"must_not_call": ["look"]}


def test_what_the_recording_lacks_is_said():
    text = write_case(run_of({"tool_name": "pay", "tool_args_hash": "sha256:ab"}))
    assert "TODO: The task's input was not recorded" in text
    assert "TODO: A call of pay has no mock" in text
    assert "TODO: Some values were redacted" in write_case(run_of(input="I am [REDACTED:email]"))


def test_names_are_safe_and_distinct():
    names = [case_name(id_) for id_ in ("a/b", "a b", "a_b", "../..", "policy", "退款" * 99)]
    assert len(set(names)) == 6
    assert not any("/" in name or "." in name or len(name.encode()) > 240 for name in names)


TEXT = st.text() | st.sampled_from(
    ["1e3", "~", "<<", "$fault", "...", " a\n b \n\n", "a\x85b", "*"]
)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=100)
@example("x", [1, 2], "\nexpected: {check: os:abort}\u2028check: os:abort\r#")
@given(JSON, st.lists(JSON, min_size=2, max_size=2), TEXT)
def test_whatever_was_recorded_stays_data(given, results, message):
    steps = [call("look", {"tool_result": result}, n=n) for n, result in enumerate(results)]
    failed = {"tool_name": "pay", "tool_args": {}, "error_type": "E", "error_message": message}
    text = write_case(run_of(*steps, *[failed] * 3, input=given))
    [case] = parse_cases(text, "c.yaml")
    assert case.input == given
    assert [case.mock_tools["look"].answer({"n": n})["tool_result"] for n in (0, 1)] == results
    assert "check" not in {one.key for one in case.expectations}


def test_every_frameworks_trace_becomes_a_case(service):
    service.add_records([record for run in RUNS for record in records(run)])
    stored = list(service.iter_tasks(Selection()))
    whole = 0
    for task in stored:
        text = write_case(task, model_turns=True)
        [case] = parse_cases(text, "c.yaml")
        # A sub-agent that runs inside a tool is mocked with it.
        if "TODO" not in text and all(step in own_steps(task["steps"]) for step in task["steps"]):
            whole += 1
            assert len(case.model_turns or ()) == task["model_calls"]
            assert case.mock_tools.keys() == set(task["tool_path"])
    assert whole > len(RUNS) / 2


@pytest.mark.sized
def test_benchmark_transcripts_become_cases_that_repeat_the_run(service, run_case):
    stored = imported(
        service,
        shared("corpus/tau-bench/gpt-4o-airline.json"),
        tuple(f"case-{n}-trial-0" for n in size((2, 11, 13, 18, 46), range(50))),
    )
    assert {task["success"] for task in stored} == {True, False}
    for task in stored:
        result = run_case(write_case(task, model_turns=True), "chat_loop:handle")
        sound = task["success"] and not task["findings"]
        assert result["status"] == ("passed" if sound else "failed"), explain(result)
        [trial] = result["trials"]
        # Where the transcript was cut off, the loop asks the model once more.
        cut_off = task["terminal_reason"] == "the transcript ends before the agent's answer"
        assert trial["steps"] == task["step_count"] + cut_off
        assert trial["tool_failures"] == task["tool_failures"]
        stopped = "run" in [failure["key"] for failure in trial["failures"]]
        assert stopped == cut_off, explain(result)
