import pytest

from steptrace_analysis.tasks.outcomes import nearest_outcome

WORDS = {
    "failed": "无法完成 不成功 没有完成 未能解决 unable_to_complete cannot_complete didn't_finish"
    " could_not_be_completed never_finished no_success did_not_pass stopped_by_user gave_up"
    " invalid_final_answer NotCompleted TimedOut TimeOut unresolved",
    "completed": "completed_without_errors completed_within_budget TaskDone goal_achieved answered"
    " end_turn 已解决",
    "awaiting_approval": "approval_required input-required 人工审批",
    "unknown": "partial_success 部分完成",
}


@pytest.mark.parametrize("outcome", WORDS)
def test_a_word_is_read_with_what_negates_or_qualifies_it(outcome):
    words = WORDS[outcome].split()
    assert {word: nearest_outcome(word) for word in words} == dict.fromkeys(words, outcome)


@pytest.mark.parametrize(
    ("terminal", "success"),
    [("order_cancelled_successfully", True), ("node_7", None), ("gave_up", False)],
)
def test_an_ending_in_the_senders_own_words_is_never_a_declared_one(service, terminal, success):
    service.add_steps([{"task_id": "t", "tool_name": "cancel", "terminal": terminal}])
    task = service.get_task("t")
    assert task["outcome_inferred"]
    assert (task["success"] is False) == (success is False)
