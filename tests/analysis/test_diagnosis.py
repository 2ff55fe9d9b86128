import pytest

from steptrace_analysis.tasks.build import fall_silent
from steptrace_analysis.tasks.diagnosis import diagnose
from tests.analysis.made_steps import call, decision, model, task, write

REFUSED = call("pay", error_code="KEY_REQUIRED")
STORM = [REFUSED | {"reason_summary": reason} for reason in ("符合条件", "再试一次", "继续")]
STORM_TEXT = (
    "pay failed 3 times with the same arguments (KEY_REQUIRED); "
    "the agent's reason for retrying was “再试一次”"
)
JUDGED_BAD = [{"task_id": "t", "name": "success", "value": False, "score_id": "s"}]

CASES = [
    (task([call("look"), *STORM], "failed"), f"Failed after 4 steps: {STORM_TEXT}.", "1"),
    (task(STORM), f"Completed in 3 steps, but {STORM_TEXT}.", "0"),
    (
        task([*STORM, model(error_code="500")], "failed"),
        f"Failed after 4 steps: {STORM_TEXT}; then a call to m failed (500).",
        "0",
    ),
    (
        task([model(reason_summary="It is due."), REFUSED], "failed"),
        "Failed after 2 steps: pay failed (KEY_REQUIRED); the agent's reason was “It is due”.",
        "1",
    ),
    (task([model(), call("look")]), "Completed in 2 steps.", "0"),
    (task([REFUSED, call("pay")]), "Completed in 2 steps, recovering from 1 failed call.", "0"),
    (
        task([call("look"), write(error_code="DECLINED")]),
        "Completed in 2 steps, but the last side effect, pay, failed (DECLINED).",
        "1",
    ),
    (
        task([model(), call("look")], scores=JUDGED_BAD),
        "Completed in 2 steps and was judged a failure, though no call failed.",
        "1",
    ),
    (
        task([REFUSED | {"error_message": "Send a key."}, call("escalate")], "escalated"),
        "Escalated to a person after 2 steps: pay failed (KEY_REQUIRED: Send a key).",
        "0",
    ),
    (
        task([call("pay", {"n": n}, error_code=f"E{n}") for n in range(2)], "failed"),
        "Failed after 2 steps: pay failed 2 times (last: E1).",
        "1",
    ),
    (
        task([call("look")], "failed", error_type="KeyError", error_message="'amount'"),
        "Failed after 1 step: the agent stopped on an error (KeyError: 'amount').",
        "1",
    ),
    (
        task([decision("pay", policy_result="deny", policy_reason="over $500")], "failed"),
        "Failed after 1 step: the policy denied pay (over $500).",
        "0",
    ),
    (
        task([call("look"), decision("pay", policy_result="ask_human")], "awaiting_approval"),
        "Waiting for approval after 2 steps: the policy asked a person to approve pay.",
        "1",
    ),
    (
        task([call("search", reason_summary="need more")], "budget_exhausted"),
        "Ran out of budget after 1 step; its last action was search; "
        "the agent's reason was “need more”.",
        "0",
    ),
    (
        task([write(error_code="TIMEOUT")], "unknown"),
        "Ended with an unknown result after 1 step: pay got no answer (TIMEOUT), "
        "so it may or may not have taken effect.",
        "0",
    ),
    (
        task([model(input_tokens=2000), model(input_tokens=50_000), REFUSED], "failed"),
        "Failed after 3 steps: pay failed (KEY_REQUIRED).",
        "2",
    ),
    (
        task([call("transfer"), model()], "escalated", scores=JUDGED_BAD),
        "Escalated to a person after 2 steps and was judged a failure; "
        "its last action was transfer.",
        "0",
    ),
    (task([model(), call("look")], None), "Still running after 2 steps.", "1"),
    (task([], "failed"), "Failed after 0 steps.", None),
]


@pytest.mark.parametrize(("made", "sentence", "step_id"), CASES, ids=[c[1][:50] for c in CASES])
def test_sentence_and_step(made, sentence, step_id):
    assert made["diagnosis"] == {"sentence": sentence, "step_id": step_id}


def test_a_task_that_fell_silent():
    made = task([call("look"), call("sync", result=...)], None) | {"incomplete": True}
    fall_silent(made)
    assert diagnose(made, made["steps"], made["findings"])["sentence"] == (
        "Went silent after 2 steps and never finished; its last action was sync."
    )
