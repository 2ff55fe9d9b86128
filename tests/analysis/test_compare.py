import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steptrace_analysis.comparing.compare import compare_tasks
from tests.analysis.made_steps import call, model, task, write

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


def read(name, args=None, result="ok", **fields):
    return call(name, args, result, side_effect=False, **fields)


def paying(order, total, paid, success):
    pay = write("pay", {"request_id": order, "order_id": order, "amount": paid})
    steps = [read("look", {"order_id": order}, {"total": total, "limit": 1290}), pay]
    return task(steps, task_id=order, input=f"Refund {order}", success=success)


@pytest.mark.parametrize("total", [129, 55])
def test_a_failure_that_paid_another_amount_than_its_customers_diverges_there(total):
    result = compare_tasks(paying("A-1001", total, 1290, False), paying("B-2002", 129, 129, True))
    assert result["summary"] == (
        "The tasks diverge at step 2, pay: tool_args.amount is 1290 in A and 129 in B."
    )


def test_a_failure_never_agrees_with_a_success_though_each_paid_its_own_total():
    success = paying("B-2002", 129, 129, True)
    result = compare_tasks(paying("A-1001", 55, 55, False), success)
    assert (result["diverged"], result["first_divergence"]) == (True, None)
    assert result["summary"] == (
        "The tasks take the same steps, but A failed and B succeeded. "
        "Their writes first differ at step 2, pay: tool_args.amount is 55 in A and 129 in B."
    )
    assert not compare_tasks(paying("A-1001", 55, 55, True), success)["diverged"]


def test_a_replay_agrees_with_an_original_that_was_judged_a_failure():
    assert not compare_tasks(task([call("pay")], success=False), replay([call("pay")]))["diverged"]


def test_request_ids_wording_and_new_ids_do_not_hide_the_timeout_after_them():
    def steps(n, **last):
        arguments = {"request_id": f"r{n}", "note": f"Opened on try {n}", "tags": [n, 3 - n]}
        opened = write("open", arguments, {"ticket_id": f"T-{n}"}, reason_summary=f"try {n}")
        return [opened, write("assign", {"ticket_id": f"T-{n}"}), call("pay", **last)]

    result = compare_tasks(task(steps(1, error_code="TIMEOUT")), replay(steps(2)))
    assert [row["diverges"] for row in result["rows"]] == [False, False, True]
    assert result["summary"].endswith("pay: in A it fails (TIMEOUT), and in B it works.")


def test_on_the_same_input_another_result_diverges_when_nothing_else_does():
    a, b = (read("look", result={"total": n, "request_id": n}) for n in (1, 2))
    result = compare_tasks(task([a]), replay([b]))
    assert result["summary"].endswith("look: tool_result.total is 1 in A and 2 in B.")


def test_a_failed_model_call_faces_the_turn_that_took_its_place():
    start, failed = [model(), call("look")], model(error_code="500")
    success = replay([*start, model(), call("pay"), model()])
    result = compare_tasks(task([*start, failed], "failed"), success)
    assert statuses(result) == ["same", "same", "changed", "only_b", "only_b"]
    assert "step 3, m: in A it fails (500), and in B it works." in result["summary"]

    retried = compare_tasks(task([failed, *start]), replay(start))
    assert retried["summary"].endswith("step 1: only A has a model call that fails (500).")


@pytest.mark.parametrize("other", [read("user"), read("order", {"id": 2})])
def test_reads_may_change_places_but_not_pass_a_write(other):
    one, two, pay = ([model(), step] for step in (read("order", {"id": 1}), other, write()))
    result = compare_tasks(task(one + two + pay), replay(two + one + pay))
    assert not result["diverged"]
    assert result["summary"].endswith("same outcome, with reads in another order.")
    assert compare_tasks(task(one + two + pay), replay(one + pay + two))["diverged"]


def test_within_a_case_equal_calls_are_paired_and_the_extra_write_is_named():
    def run(task_id, *steps):
        return task(steps, task_id=task_id, input=task_id, case_id="c")

    first, second = (write("cancel", {"booking": name}) for name in ("HSR97W", "FDZ0T5"))
    result = compare_tasks(run("a", read("look"), first, second), run("b", second))
    assert statuses(result) == ["only_a", "only_a", "same"]
    assert result["summary"] == (
        "The tasks diverge at step 1: only A has look. "
        "Their writes first differ at step 2: only A has cancel."
    )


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
