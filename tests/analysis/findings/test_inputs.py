import pytest

from tests.analysis.made_steps import call, findings, model, types, user

LOOK = call("look", {"order_id": "A-1001"})


def test_an_invented_id_is_reported_where_it_first_appears():
    refund = call("refund", {"items": [{"orderId": "A-1002"}]}, error_code="NOT_FOUND")
    (finding,) = findings([user("订单A-1001没到"), LOOK, refund, refund])
    assert finding["message"] == (
        "refund was given orderId “A-1002”, which appears in no earlier input or result, "
        "and failed (NOT_FOUND)."
    )
    assert finding["step_ids"] == ["2"]


def test_the_models_own_words_and_later_results_ground_nothing():
    said = model(output=[{"role": "assistant", "content": "I will try A-1001"}])
    assert types([user("my order"), said, LOOK | {"tool_result": "A-1001"}]) == [
        "ungrounded_argument"
    ]


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([user("it is a 1001"), LOOK], id="typed loosely"),
        pytest.param([user("hi"), call("list", result=[{"id": "A-1001"}]), LOOK], id="a result"),
        pytest.param([model(input=["A-1001"], output=["A-1001"]), LOOK], id="a prompt"),
        pytest.param([{"kind": "task", "input": {"order": "A-1001"}}, LOOK], id="task input"),
        pytest.param([user("hi"), LOOK | {"state_before": {"order": "A-1001"}}], id="the state"),
        pytest.param(
            [user("hi"), {"kind": "span", "hook": "observe", "output": "A-1001"}, LOOK],
            id="observed",
        ),
        pytest.param([LOOK], id="no request on record"),
        pytest.param([user("hi"), call("list", result=...), LOOK], id="a result not on record"),
        pytest.param([user("hi"), model(), LOOK], id="a prompt not on record"),
        pytest.param([user("hi") | {"truncated": {"input": 9}}, LOOK], id="a cut input"),
        pytest.param([user("hi"), model(output="look it up"), LOOK], id="filled in by code"),
        pytest.param([user("hi"), call("pay", {"request_id": "r-12345"})], id="made up by design"),
        pytest.param([user("hi"), call("pay", {"date": "2026-01-01", "usd": 1290})], id="no id"),
    ],
)
def test_no_ungrounded_argument(steps):
    assert types(steps) == []


def test_guessing_through_a_range_is_one_finding():
    (finding,) = findings([user("hi"), *(call("look", {"id": f"P100{n}"}) for n in range(4))])
    assert "4 values of id, starting with “P1000”, that appear in no" in finding["message"]


def test_arguments_can_be_declared_generated():
    assert types([user("hi"), LOOK], generated_arguments=["order_id"]) == []


def test_growth_wastes_only_the_share_above_the_limit():
    (growth,) = findings([model(0.1, input_tokens=n) for n in (4000, 9000, 24_000)])
    assert growth["message"] == (
        "The input grew from 4,000 to 24,000 tokens, 6.0 times the first call's."
    )
    assert growth["step_ids"] == ["2"]
    assert growth["wasted_cost_usd"] == pytest.approx(0.05)


def test_small_inputs_and_other_agents_are_no_growth():
    assert types([model(input_tokens=n) for n in (100, 1500)]) == []
    assert types([model(input_tokens=n) for n in (0, 9000)]) == []
    router, worker = model(input_tokens=300, agent_id="a"), model(input_tokens=30_000, agent_id="b")
    assert types([router, worker]) == []
