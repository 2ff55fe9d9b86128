import json

from hypothesis import given
from hypothesis import strategies as st

from steptrace_analysis.comparing.compare import compare_tasks
from tests.analysis.made_steps import call, model, task

REFUSED = call("pay", error_code="KEY_REQUIRED")


def statuses(comparison):
    return [row["status"] for row in comparison["rows"]]


def replay(steps, terminal="completed", **root):
    return task(steps, terminal, "r", replay_of="t", **root)


def test_a_fixed_agent_diverges_at_the_retry():
    result = compare_tasks(
        task([call("look"), REFUSED, REFUSED, REFUSED], "failed"),
        replay([call("look"), REFUSED, call("escalate")], "escalated"),
    )
    assert statuses(result) == ["same", "same", "only_a", "only_a", "only_b"]
    assert result["first_divergence"] == 2
    assert result["summary"] == "The tasks diverge at step 3: A has pay where B has escalate."
    assert (result["findings_gone"], result["findings_new"]) == (["retry_storm"], [])
    assert "steps" not in json.loads(json.dumps(result))["a"]


def test_model_calls_that_face_each_other_are_paired_whatever_follows():
    retried = task([model(), REFUSED] * 3, "failed")
    result = compare_tasks(retried, replay([model(), REFUSED, model(), call("escalate")]))
    assert statuses(result)[:3] == ["same"] * 3
    assert result["summary"] == "The tasks diverge at step 4: A has pay where B has escalate."


def test_on_the_same_input_a_changed_argument_diverges():
    result = compare_tasks(task([call("pay", {"usd": 129})]), replay([call("pay", {"usd": 12})]))
    assert result["rows"][0]["changes"] == [{"path": "tool_args.usd", "before": 129, "after": 12}]
    assert result["summary"].endswith("pay: tool_args.usd is 129 in A and 12 in B.")


def test_between_customers_only_conduct_diverges():
    def run(order, **last):
        steps = [call("look", {"order": order}), call("pay", {"order": order}, **last)]
        return task(steps, task_id=order, input=order)

    assert not compare_tasks(run("A-1"), run("B-2"))["diverged"]
    result = compare_tasks(run("A-1", error_code="DECLINED"), run("B-2"))
    assert statuses(result) == ["changed", "changed"]
    assert result["first_divergence"] == 1
    assert result["summary"].endswith("in A it fails (DECLINED), and in B it works.")


def test_call_ids_times_and_cost_are_no_difference():
    def asked(call_id, cost):
        calls = [{"id": call_id, "name": "look", "arguments": {"id": 1}}]
        return model(cost, latency_ms=cost, output=[{"role": "assistant", "tool_calls": calls}])

    assert statuses(compare_tasks(task([asked("x", 1)]), replay([asked("y", 2)]))) == ["same"]


def test_arguments_that_differ_only_where_redacted_differ():
    a, b = (call("pay", {"card": "[redacted]"}, tool_args_hash=h) for h in "ab")
    assert compare_tasks(task([a]), replay([b]))["diverged"]


def test_the_same_steps_with_another_ending_diverge():
    steps = [call("look")]
    assert compare_tasks(task(steps), replay(steps, "failed"))["diverged"]
    assert compare_tasks(task(steps, output="yes"), replay(steps, output="no"))["diverged"]


def test_long_values_and_many_changes_are_cut():
    a, b = (call("look", result=[c * 10_000] * 50) for c in "ab")
    (row,) = compare_tasks(task([a]), replay([b]))["rows"]
    assert (len(row["changes"]), row["more_changes"]) == (20, 30)
    assert len(row["changes"][0]["before"]) == 501


def test_long_tasks_fall_back_into_step_after_a_long_insertion():
    steps = [call(f"tool{n}") for n in range(2000)]
    extra = [call("retry", {"n": n}) for n in range(500)]
    result = compare_tasks(task(steps), replay(steps[:300] + extra + steps[300:]))
    assert statuses(result) == ["same"] * 300 + ["only_b"] * 500 + ["same"] * 1700


@given(st.text("abc", max_size=12), st.text("abc", max_size=12), st.sampled_from([1, 25]))
def test_every_step_is_in_one_row_in_order(left, right, repeats):
    left, right = left * repeats, right * repeats
    result = compare_tasks(task(map(call, left)), replay(map(call, right)))
    for side, names in (("a", left), ("b", right)):
        numbers = [row[side]["number"] for row in result["rows"] if row[side]]
        assert numbers == list(range(1, len(names) + 1))
    assert result["diverged"] == (left != right)
