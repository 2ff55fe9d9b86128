import pytest

from tests.analysis.made_steps import call, decision, findings, model, types, user, write

REFUSED = call("pay", {"order": 1}, error_code="KEY_REQUIRED")


def test_a_storm_names_the_tool_the_count_and_the_error():
    (storm,) = findings([call("look"), REFUSED, call("think", {"n": 1}), REFUSED, REFUSED])
    assert storm["message"] == "pay failed 3 times with the same arguments (KEY_REQUIRED)."
    assert storm["step_ids"] == ["1", "3", "4"]


def test_a_storm_that_cleared_says_so():
    (storm,) = findings([REFUSED] * 3 + [call("pay", {"order": 1})])
    assert storm["message"].endswith("before it worked.")


def test_errors_that_differ_only_by_request_id_or_kind_are_one_storm():
    messages = [f"error processing req_8f{n}a77c1 at 10:00:0{n}" for n in range(3)]
    assert types([REFUSED | {"error_message": text} for text in messages]) == ["retry_storm"]
    assert types([REFUSED | {"error_code": c} for c in ("503", "429", "503")]) == ["retry_storm"]


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([REFUSED] * 2, id="one retry"),
        pytest.param([call("pay", {"n": n}, error_code="X") for n in range(4)], id="new arguments"),
        pytest.param([REFUSED, REFUSED, call("pay", {"order": 1}), REFUSED], id="worked between"),
        pytest.param(
            [{"kind": "tool", "tool_name": "pay", "error_code": "X"}] * 3, id="no content"
        ),
        pytest.param(
            [call("job", error_code="NOT_READY", error_message=f"{n}% done") for n in (5, 40, 90)],
            id="failing polls that advance",
        ),
        pytest.param([call("job", result={"done": n}) for n in range(5)], id="polls that advance"),
        pytest.param([call("job", result="busy")] * 4 + [call("job")], id="a wait that ends"),
        pytest.param([call("job", result=...)] * 4, id="polls with unrecorded answers"),
        pytest.param([user("again?"), call("check")] * 4, id="asked again by the user"),
        pytest.param([call("a"), call("b")] * 2, id="two rounds"),
    ],
)
def test_sound_repetition_is_no_finding(steps):
    assert types(steps) == []


def test_polling_that_never_moves_is_a_storm():
    assert types([call("job", error_code="NOT_READY", error_message="5%")] * 3) == ["retry_storm"]


def test_a_cycle_is_reported_once_at_its_shortest_period():
    (loop,) = findings([call("start"), *[call("plan"), model(0.5), call("search")] * 6])
    assert loop["message"] == (
        "The cycle plan → search ran 6 times in a row with the same arguments and results."
    )
    assert len(loop["step_ids"]) == 12
    assert loop["wasted_cost_usd"] == 2.5


def test_one_call_with_one_answer_is_a_loop():
    assert types([call("search")] * 3) == ["loop"]


def test_repetition_is_reported_under_one_name():
    assert types([REFUSED, call("think")] * 3) == ["retry_storm"]
    assert types([write()] * 3) == ["duplicate_side_effect"]
    assert types([call("look", state_before="a", state_after="a")] * 3) == ["loop"]


def handoff(agent):
    return [model(agent_id=agent), {"kind": "handoff", "agent_id": agent}]


def test_agents_that_only_hand_over_are_a_loop():
    (loop,) = findings((handoff("sales") + handoff("billing")) * 2)
    assert "sales and billing handed the work back and forth 4 times" in loop["message"]


def test_agents_that_work_between_handoffs_or_only_talk_are_not():
    work = [[*handoff("boss"), call("do", {"n": n}, agent_id="w"), *handoff("w")] for n in range(4)]
    assert types([step for turn in work for step in turn]) == []
    assert types([model(agent_id="writer"), model(agent_id="critic")] * 4) == []
    assert types([step for agent in "abcde" for step in handoff(agent)]) == []
    assert types([user("hi"), *handoff("a"), *handoff("b")] * 3) == []


def test_a_stall_ignores_the_budget_and_needs_no_state_before():
    states = [{"phase": "search", "budget": n} for n in range(4)]
    (stall,) = findings([decision("think", state_after=state) for state in states])
    assert stall["message"] == "3 successful steps left the state unchanged at “search”."
    assert stall["step_ids"] == ["1", "2", "3"]


def test_failures_and_separate_states_make_no_stall():
    still = {"state_before": "a", "state_after": "a"}
    assert types([call("t", {"n": n}, error_code="X", **still) for n in range(3)]) == []
    assert types([decision("x", state_before=s, state_after=s) for s in "abc"]) == []


def test_thresholds_move_and_silence_findings():
    assert types([REFUSED] * 2, retry_storm_failures=2) == ["retry_storm"]
    assert types([REFUSED] * 3, disabled=["retry_storm"]) == []
    assert types([call("sleep")] * 3, ignore_tools=["sleep"]) == []
    assert types([call("a"), call("b")] * 2, loop_rounds=2) == ["loop"]
