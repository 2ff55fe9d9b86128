import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from steptrace_analysis.findings.detect import find_all, wasted_by_step
from steptrace_analysis.findings.thresholds import Thresholds
from tests.analysis.made_steps import call, decision, findings, model, numbered, write

REFUSED = call("pay", error_code="REFUSED")


def inside(n):
    return [REFUSED | {"selected": "pay", "step_id": f"d{n}"}, model(0.25, parent_id=f"d{n}")]


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([REFUSED | {"model": "m", "cost_usd": 0.25}] * 3, id="one event"),
        pytest.param([model(0.25), REFUSED] * 3 + [model(9)], id="the model call before"),
        pytest.param([*inside(0), *inside(1), *inside(2)], id="the model call inside"),
    ],
)
def test_the_retries_and_the_model_calls_that_asked_for_them_are_waste(steps):
    assert findings(steps)[0]["wasted_cost_usd"] == 0.5


def test_a_model_call_that_also_asked_for_something_useful_is_not_waste():
    steps = [model(1), REFUSED, model(2), REFUSED, call("look"), model(4), REFUSED]
    assert findings(steps)[0]["wasted_cost_usd"] == 4


def test_unknown_waste_is_not_zero():
    assert findings([model(), REFUSED] * 3)[0]["wasted_cost_usd"] is None


def test_a_step_in_two_findings_is_wasted_once():
    steps = numbered([model(1), write(error_code="REFUSED")] * 3)
    found = find_all(steps, "completed", Thresholds())
    assert [(f["type"], f["wasted_cost_usd"]) for f in found] == [
        ("retry_storm", 2),
        ("false_success", 1),
    ]
    assert wasted_by_step(steps, "completed", Thresholds()) == {
        "2": 1,
        "3": None,
        "4": 1,
        "5": None,
    }


def test_a_misspelt_finding_type_is_refused_with_the_valid_ones():
    with pytest.raises(ValidationError, match="retry_storm"):
        Thresholds(disabled=["retry_strom"])


def test_a_huge_task_gives_a_readable_number_of_findings():
    steps = [call("look", {"n": n // 3}, error_code="X") for n in range(6000)]
    assert len(findings(steps)) == 20


JSON = st.recursive(
    st.none() | st.sampled_from([1, 1.5, True, "", "A-1001", "订单"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("id"), inner),
    max_leaves=3,
)
STEPS = st.fixed_dictionaries(
    {"kind": st.sampled_from(["tool", "model", "decision", "handoff", "approval", "message"])},
    optional={
        **dict.fromkeys(["tool_args", "tool_result", "input", "output", "selected"], JSON),
        **dict.fromkeys(["state_before", "state_after"], JSON),
        **dict.fromkeys(["tool_name", "agent_id"], st.sampled_from("ab")),
        "parent_id": st.sampled_from("012"),
        "side_effect": st.booleans(),
        "error_code": st.sampled_from(["TIMEOUT", ""]),
        "policy_result": st.sampled_from(["deny", "ask_human", "allow"]),
        "input_tokens": st.sampled_from([0, 10, 50_000]),
        "cost_usd": st.just(1.0),
    },
)


@given(st.lists(STEPS, max_size=5), st.integers(1, 4))
def test_waste_never_exceeds_spending_and_findings_name_real_steps(round_, repeats):
    steps = numbered([*round_ * repeats, decision("stop")])
    spent = {step["step_id"]: step.get("cost_usd", 0) for step in steps}
    for step_id, usd in wasted_by_step(steps, "completed", Thresholds()).items():
        assert 0 <= (usd or 0) <= spent[step_id]
    for finding in find_all(steps, "completed", Thresholds()):
        assert finding["step_ids"] and set(finding["step_ids"]) <= set(spent)
