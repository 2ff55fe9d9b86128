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
