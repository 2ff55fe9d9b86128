"""A run that waits for a person is recorded as such, and replays through the person's answer."""

import pytest

from steptrace.event.facts import step_numbers
from steptrace_replay.cases.writing import write_case
from tests.frameworks.conversations import told

FRAMEWORKS = ["langgraph", "pydantic_ai", "openai_agents"]
STREAMED = ["langgraph-streaming", "pydantic_ai-streaming"]
IN_A_TOOL = ["langgraph-tool", "pydantic_ai-tool"]


def each(*names):
    return [f"{framework}-{name}" for framework in FRAMEWORKS for name in names]


def facts(task):
    answers = [step["approval_result"] for step in task["steps"] if step["kind"] == "approval"]
    return task["outcome"], answers, task["tool_calls"], task["tool_failures"], task["findings"]


def approval_number(task):
    [step] = [step for step in task["steps"] if step["kind"] == "approval"]
    return step_numbers(task["steps"])[step["step_id"]]


@pytest.mark.parametrize("task_id", [*each("waiting"), *(f"{name}-waiting" for name in IN_A_TOOL)])
def test_a_waiting_call_has_neither_run_nor_failed(task_id, conversations):
    assert facts(conversations.task(task_id)) == ("awaiting_approval", ["pending"], 0, 0, [])
    assert facts(conversations.assert_identical(task_id))[1] == ["pending"]


@pytest.mark.parametrize(
    "task_id", [*each("approved", "inline"), *IN_A_TOOL, *STREAMED, "langgraph-node"]
)
def test_pause_and_resume_are_one_payment(task_id, conversations):
    assert facts(conversations.task(task_id)) == ("completed", ["approved"], 1, 0, [])
    assert facts(conversations.assert_identical(task_id))[1] == ["approved"]


@pytest.mark.parametrize("task_id", each("rejected"))
def test_a_refused_call_is_no_call(task_id, conversations):
    assert facts(conversations.task(task_id)) == ("completed", ["rejected"], 0, 0, [])
    assert facts(conversations.assert_identical(task_id))[1] == ["rejected"]


@pytest.mark.parametrize("task_id", [*each("approved", "inline"), "pydantic_ai-tool"])
def test_an_approval_can_be_made_a_refusal(task_id, conversations):
    number = approval_number(conversations.task(task_id))
    plan = {"results": [{"step": number, "value": "No, too much."}]}
    result, copy = conversations.replay(task_id, plan)
    changed, stale = result["divergences"]
    assert (changed["type"], changed["step_number"]) == ("what_if", number), told(result)
    assert stale["type"] == "prompt" and "too much" in stale["changes"][0]["after"], told(result)
    assert facts(copy)[1:3] == (["rejected"], 0)


def test_a_refusal_in_a_node_leaves_the_payment_out(conversations):
    plan = {"results": [{"step": 2, "value": False}]}
    result, copy = conversations.replay("langgraph-node", plan)
    assert [d["type"] for d in result["divergences"]] == ["what_if", "unused_call"], told(result)
    assert facts(copy) == ("completed", ["rejected"], 0, 0, [])


def test_a_tool_that_asked_has_no_result_for_another_answer(conversations):
    result, _ = conversations.replay("langgraph-tool", {"results": [{"step": 2, "value": "no"}]})
    assert [d["type"] for d in result["divergences"]] == ["what_if", "no_answer"], told(result)


@pytest.mark.parametrize("task_id", each("approved"))
def test_an_agent_that_no_longer_asks_diverges_at_the_approval(task_id, conversations):
    result, _ = conversations.replay(task_id, change="CARELESS")
    found = [(d["type"], d["step_number"]) for d in result["divergences"]]
    assert found == [("decision", approval_number(conversations.task(task_id)))], told(result)


def test_a_case_carries_the_answer(conversations):
    text = write_case(conversations.task("langgraph-approved"), model_turns=True)
    steps = conversations.run_case("langgraph", text)
    assert [step["kind"] for step in steps] == ["model", "approval", "tool", "model", "task"]


def test_a_pause_inside_the_sdks_task(conversations):
    task = conversations.task("langgraph-declared")
    endings = [step["terminal"] for step in task["steps"] if step["kind"] == "task"]
    assert endings == ["awaiting_approval", "completed"]
    assert facts(conversations.assert_identical("langgraph-declared"))[1:3] == (["approved"], 1)


def test_a_resume_without_its_pause_says_what_to_do(conversations):
    result, _ = conversations.replay("langgraph-resume-only")
    assert result["verdict"] == "error" and "under one task id" in result["summary"]


def test_pauses_side_by_side_each_get_their_own_answer(conversations):
    copy = conversations.assert_identical("langgraph-both")
    assert sorted(facts(copy)[1]) == ["approved", "rejected"]
    assert [s["tool_args"] for s in copy["steps"] if s["kind"] == "tool"] == [{"order": "A-2"}]
