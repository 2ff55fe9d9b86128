import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import steptrace
from steptrace.hashing import args_hash


@steptrace.tool(side_effect=True)
def compensate(order_id, amount):
    steptrace.record(tool_receipt="r-1")
    return {"paid": amount}


@steptrace.tool
def echo(value):
    return value


def test_a_decision_and_its_tool_call_are_one_step(recorded):
    with steptrace.task("T-1", goal="refund", input={"q": "退款"}, tenant="acme") as task:
        with task.step(state_before="failed", candidates=["pay", "escalate"], budget=2) as step:
            step.select("pay", reason="two retries left")
            step.policy("allow", version="v2", risk_score=0.1)
            step.approval("approved", by="ops")
            assert compensate("A-1", 129.0) == {"paid": 129.0}
            step.state_after = "paid"
        task.finish("completed", output="done")

    built = recorded.task()
    assert (built["step_count"], built["tool_calls"], built["outcome"]) == (1, 1, "completed")
    assert (built["input"], built["output"], built["goal"]) == ({"q": "退款"}, "done", "refund")
    opener, step = built["steps"]
    assert opener["attributes"] == {"tenant": "acme"}
    expected = {
        "parent_id": opener["step_id"],
        "state_before": "failed",
        "state_after": "paid",
        "selected": "pay",
        "reason_summary": "two retries left",
        "policy_result": "allow",
        "approved_by": "ops",
        "tool_args": {"order_id": "A-1", "amount": 129.0},
        "tool_args_hash": args_hash({"order_id": "A-1", "amount": 129}),
        "tool_result": {"paid": 129.0},
        "tool_receipt": "r-1",
        "side_effect": True,
    }
    assert {name: step[name] for name in expected} == expected


def test_further_tools_in_a_decision_are_steps_of_their_own(recorded):
    with steptrace.task(), steptrace.step(selected="both"):
        echo(1), echo(2)
    first, second = recorded.steps("tool")
    assert (first["tool_result"], second["tool_result"]) == (1, 2)
    assert second["parent_id"] == first["step_id"]


def test_a_value_changed_later_is_recorded_as_it_was(recorded):
    state, cart = {"items": ["a"]}, ["a"]
    with steptrace.task(input=state) as task:
        with task.step(state_before=state) as step:
            echo(cart).append("b")
            state["items"].append("b")
            step.state_after = state
        state["items"].append("c")
    (step,) = recorded.steps("tool")
    assert step["state_before"] == recorded.task()["input"] == {"items": ["a"]}
    assert step["state_after"] == {"items": ["a", "b"]}
    assert (step["tool_args"], step["tool_result"]) == ({"value": ["a"]}, ["a"])


def test_a_task_and_a_side_effect_are_visible_before_they_end(recorded):
    @steptrace.tool(side_effect=True)
    def pay():
        seen.append(recorded.task())

    seen = []
    with steptrace.task("T"):
        pay()
    assert seen[0]["outcome"] == "running"
    assert "tool_result" not in seen[0]["steps"][1]
    assert recorded.steps("tool")[0]["tool_result"] is None


def test_an_exception_fails_the_task_but_not_a_tool_that_succeeded(recorded):
    with pytest.raises(KeyError), steptrace.task(), steptrace.step():
        echo({})["missing"]
    task = recorded.task()
    assert (task["outcome"], task["tool_failures"]) == ("failed", 0)
    assert task["steps"][0]["error_type"] == "KeyError"


@pytest.mark.parametrize(("status", "outcome"), [(0, "completed"), (2, "failed")])
def test_exiting_inside_a_task(recorded, status, outcome):
    with pytest.raises(SystemExit), steptrace.task():
        sys.exit(status)
    assert recorded.task()["outcome"] == outcome


def test_outside_a_task_everything_works_and_nothing_is_sent(recorded):
    with steptrace.step() as step:
        step.select("x")
        steptrace.record(note=1)
        assert echo(3) == 3
    assert recorded.events == []
    assert steptrace.headers() == {}


def test_a_fault_in_the_sdk_does_not_reach_the_agent(recorded, caplog):
    recorded.emit = lambda event: 1 / 0
    with steptrace.task() as task, task.step():
        assert compensate("A", 1) == {"paid": 1}
    assert [entry.exc_info[0] for entry in caplog.records] == [ZeroDivisionError]
    caplog.clear()


def results(recorded, task_id):
    return sorted(step["tool_result"] for step in recorded.steps("tool", task_id))


def test_concurrent_tasks_sharing_a_pool_keep_their_own_calls(recorded):
    both_open = threading.Barrier(2)

    def handle(name):
        with steptrace.task(name):
            both_open.wait()
            list(pool.map(echo, [f"{name}1", f"{name}2"]))
            thread = threading.Thread(target=echo, args=(f"{name}3",))
            thread.start()
            thread.join()
            both_open.wait()

    with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(2) as requests:
        list(requests.map(handle, "ab"))
        pool.submit(echo, "outside").result()
    assert results(recorded, "a") == ["a1", "a2", "a3"]
    assert results(recorded, "b") == ["b1", "b2", "b3"]


def test_a_thread_that_outlives_its_task_does_not_add_to_it(recorded):
    ended = threading.Event()
    with steptrace.task("a"):
        thread = threading.Thread(target=lambda: ended.wait() and echo("later"))
        thread.start()
    ended.set()
    thread.join()
    assert results(recorded, "a") == []


def test_concurrent_async_tasks_keep_their_own_calls(recorded):
    @steptrace.tool
    async def fetch(value):
        await asyncio.sleep(0)
        return value

    async def handle(name):
        async with steptrace.task(name):
            await asyncio.gather(fetch(f"{name}1"), asyncio.to_thread(echo, f"{name}2"))

    async def main():
        await asyncio.gather(handle("a"), handle("b"))

    asyncio.run(main())
    assert (results(recorded, "a"), results(recorded, "b")) == (["a1", "a2"], ["b1", "b2"])


def test_a_sub_agent_joins_without_ending_or_renaming_the_task(recorded):
    with steptrace.task("T", input="outer", goal="trip", agent_id="planner"):
        with steptrace.task(input="inner", goal="hotel", agent_id="booker") as sub:
            echo(1)
            sub.finish("failed", success=False)
        assert (sub.id, recorded.task()["outcome"]) == ("T", "running")
        with steptrace.task("other"):
            echo(2)
    task = recorded.task("T")
    assert (task["input"], task["goal"], task["success"]) == ("outer", "trip", True)
    assert [(step["kind"], step["agent_id"]) for step in task["steps"]] == [
        ("task", "planner"),
        ("handoff", "booker"),
        ("tool", "booker"),
    ]
    assert results(recorded, "other") == [2]
