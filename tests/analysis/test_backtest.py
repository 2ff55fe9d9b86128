import asyncio
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steptrace
from steptrace.policy import PolicyDenied, enforce
from steptrace.policy.rules import load_policy, parse_policy
from steptrace_analysis.backtest.objections import verdicts
from steptrace_analysis.backtest.report import backtest
from steptrace_analysis.tasks.build import build_task
from tests.sdk.recorder import recording
from tests.support import FIXTURES

ONCE = "tool_policy: {pay: {max_calls_per_task: 1, require_human_approval_when: amount >= 500}}"


def task(task_id, *steps, terminal="completed"):
    events = [*steps, {"terminal": terminal}]
    numbered = [e | {"task_id": task_id, "step_id": str(n), "seq": n} for n, e in enumerate(events)]
    return build_task(task_id, numbered)


def call(amount=1, tool="pay", **more):
    return {"tool_name": tool, "tool_args": {"amount": amount}, "tool_result": "ok"} | more


def turn(**cost):
    return {"kind": "model", "model": "own-model", "input_tokens": 5, **cost}


def test_stops_waits_and_what_came_after():
    priced = turn(cost_usd=0.25)
    tasks = [
        task("fine", priced, call()),
        task("storm", priced, call(), priced, call(), priced, call(), turn(), terminal="failed"),
        task("success", call(900), call(), priced),
        task("late question", call(), call(900), terminal="awaiting_approval"),
    ]
    result = backtest(parse_policy(ONCE), tasks)
    assert {name: result[name] for name in result if "stop" in name or name == "waited"} == {
        "stopped": 3,
        "stopped_successes": 1,
        "stopped_unrated": 1,
        "waited": 1,
        "tool_calls_after_stop": 4,
        "model_calls_after_stop": 3,
        "cost_after_stop_usd": 0.5,
        "unpriced_calls_after_stop": 1,
    }
    limit, approval = result["rules"]
    assert (limit["stopped"], approval["stopped"], approval["waited"]) == (3, 0, 1)
    assert (limit["examples"][0]["task_id"], limit["examples"][0]["step_id"]) == ("success", "1")
    assert "would have done next" in result["notes"][-1]


def test_an_unknown_cost_is_not_zero():
    tasks = [
        task("a", call(), call()),
        task("b", call(), call(), turn()),
        task("c", call(), call()),
    ]
    assert backtest(parse_policy(ONCE), tasks)["cost_after_stop_usd"] is None
    assert backtest(parse_policy(ONCE), tasks[:1])["cost_after_stop_usd"] == 0


def test_a_rule_in_the_shade_of_another_shows_what_it_would_do_alone():
    policy = parse_policy("blocked_tools: [look, refnud]\n" + ONCE)
    result = backtest(policy, [task("a", call(tool="look"), call(), call())])
    assert [(rule["stopped"], rule["stopped_alone"]) for rule in result["rules"][:2]] == [
        (1, 1),
        (0, 1),
    ]
    assert "No selected task called refnud" in result["notes"][0]


def test_rules_without_data_are_named_and_stop_nothing():
    hashed = {"tool_name": "compensate_order", "tool_args_hash": "sha256:ab"}
    silent = {"tool_name": "query_order", "tool_args_hash": "sha256:cd"}
    policy = load_policy(FIXTURES / "specs" / "policy.yaml")
    result = backtest(policy, [task("a", turn(), silent, silent, hashed)])
    assert (result["stopped"], result["unjudged"]) == (0, 1)
    assert {rule["rule"].rpartition(".")[2] for rule in result["rules"] if rule["lacks"]} == {
        *("max_cost_usd", "max_consecutive_failures", "non_retryable"),
        *("require_idempotency_key", "require_human_approval_when"),
    }
    assert "max_cost_usd could not be judged in 1 task" in result["notes"][0]


def test_a_call_that_an_earlier_policy_held_uses_no_turn():
    held = {"tool_name": "pay", "tool_args": {"amount": 1}, "policy_result": "deny"}
    assert backtest(parse_policy(ONCE), [task("a", held, call())])["stopped"] == 0


class RefusedError(Exception):
    code = "NEVER"


ENDINGS = {
    "ok": {"ok": True},
    "code": {"code": "NEVER"},
    "error": '{"error": "busy"}',
    "text": "Error: NEVER again",
}


def end(ending):
    if ending == "raise":
        raise RefusedError
    return ENDINGS[ending]


def tools(name):
    async def later(amount, ending, idempotency_key):
        for _ in range(3 if amount == 5 else 1):
            await asyncio.sleep(0)
        return end(ending)

    def now(amount, ending, idempotency_key):
        return end(ending)

    return steptrace.tool(name=name)(now), steptrace.tool(name=name)(later)


@steptrace.model
def ask(model):
    usage = {"input_tokens": 60_000, "cache_read_input_tokens": 9000, "output_tokens": 900}
    return {"model": model, "usage": usage}


def perform(action):
    kind, *rest = action
    if kind == "model":
        ask(*rest)
    elif kind == "tool":
        with suppress(RefusedError, PolicyDenied):
            tools(rest[0])[0](*rest[1:])
    elif kind == "decision":
        with steptrace.step(candidates=["a"]):
            for inner in rest[0]:
                perform(inner)
    else:

        async def together():
            calls = [tools(name)[1](*arguments) for _, name, *arguments in rest[0]]
            await asyncio.gather(*calls, return_exceptions=True)

        asyncio.run(together())


CALLS = st.tuples(
    st.just("tool"),
    st.sampled_from(["pay", "pay", "look"]),
    st.sampled_from([5, 5, 900, "much"]),
    st.sampled_from([*ENDINGS, "raise"]),
    st.sampled_from([None, "k1", "k2"]),
)
MODELS = st.tuples(st.just("model"), st.sampled_from(["gpt-4.1", "claude-sonnet-4-5", "own-model"]))
ACTIONS = st.one_of(
    CALLS,
    MODELS,
    st.tuples(st.just("decision"), st.lists(CALLS | MODELS, max_size=3)),
    st.tuples(st.just("parallel"), st.lists(CALLS, min_size=2, max_size=3)),
)
PAY_RULES = st.fixed_dictionaries(
    {"max_calls_per_task": st.integers(1, 9)},
    optional={
        "require_idempotency_key": st.booleans(),
        "deny_when": st.just("amount == 900 and ending == 'ok'"),
        "require_human_approval_when": st.just("amount >= 500"),
    },
)
POLICIES = st.fixed_dictionaries(
    {"tool_policy": st.fixed_dictionaries({"pay": PAY_RULES})},
    optional={
        "max_steps": st.integers(1, 12),
        "max_cost_usd": st.sampled_from([0.1, 0.2, 0.4]),
        "max_consecutive_failures": st.integers(1, 3),
        "allowed_tools": st.just(["p*"]),
        "non_retryable": st.just(["NEVER"]),
    },
)


@pytest.mark.parametrize("shadow", [False, True])
@settings(max_examples=80)
@given(rules=POLICIES, actions=st.lists(ACTIONS, min_size=3, max_size=9), approves=st.booleans())
def test_the_gate_and_the_backtest_agree(tmp_path_factory, shadow, rules, actions, approves):
    path = tmp_path_factory.getbasetemp() / "agreed.yaml"
    path.write_text(json.dumps(rules))

    async def approve(request):
        return approves

    gate = enforce(path, shadow=shadow, approve=approve)
    with recording() as recorder, gate, steptrace.task("t"):
        for action in actions:
            perform(action)
    for recorded, objections, _ in verdicts(load_policy(path), recorder.task()["steps"]):
        result, rule, _ = objections[0] if objections else ("allow", None, None)
        expected = "deny" if result == "unjudged" else result, rule
        assert (recorded["policy_result"], recorded.get("policy_rule")) == expected
