"""Loops of one's own, in the ways that people write them. Each tool's body reaches the ledger from
C and there is no bubblewrap, so only holding the model's turn back can keep it untouched."""

import os
import subprocess
import sys
from textwrap import dedent, indent

import pytest

from steptrace_analysis.jsontext import loads
from steptrace_analysis.tasks.build import build_task
from steptrace_replay.cases.files import parse_cases
from steptrace_replay.cases.runner import Options, Runner
from steptrace_replay.cases.writing import write_case
from steptrace_replay.host.checking import check_with_agent
from steptrace_replay.host.process import Workers
from steptrace_replay.host.readiness import check_replayable
from steptrace_replay.host.replayer import Replayer, replay_task
from steptrace_replay.recorded.tool_requests import ToolRequest, requests_in

LOOP = """
import functools, json, logging, steptrace, world

@steptrace.model
def ask(messages, tools):
    if len(messages) > 1:
        return {"role": "assistant", "content": "done"}
    call = {"name": "refund", "arguments": '{"order": "A-1", "amount": 5}'}
    return {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": call}]}

def pay_out(*_):
    world.from_c()
    return {"receipt": "R-1"}

%s

def handle(message):
    messages = [{"role": "user", "content": message}]
    with steptrace.task("T", input=message) as task:
        while calls := (reply := ask(messages, OFFERED)).get("tool_calls"):
            messages.append(reply)
            for call in calls:
                name, args = call["function"]["name"], json.loads(call["function"]["arguments"])
%s
                messages.append({"role": "tool", "tool_call_id": "c1", "content": str(result)})
        task.finish(output=reply["content"])
"""
OFFERED = 'OFFERED = [{"type": "function", "function": {"name": "refund"}}]\n'
PLAIN = "def %s(order, amount):\n    return pay_out()\n"
MARKED = "@steptrace.tool\n" + PLAIN
BY_TABLE = "result = TOOLS[name](**args)"
HELPER = "@steptrace.tool\ndef audit(order, amount):\n    return 'noted'\n"

UNMOCKED = {
    "plain": (PLAIN % "refund" + "TOOLS = {'refund': refund}", BY_TABLE),
    "another_name": (PLAIN % "_do" + "TOOLS = {'refund': _do}", BY_TABLE),
    "lambda": ("TOOLS = {'refund': lambda **given: pay_out()}", BY_TABLE),
    "method": (
        "class Shop:\n    def refund(self, order, amount):\n        return pay_out()",
        "result = getattr(Shop(), name)(**args)",
    ),
    "inline": ("", "if name == 'refund':\n    result = world.from_c()"),
    "inline_whatever_the_name": ("", "world.from_c()\nresult = 'sent'"),
    "branch": ("", "match name:\n    case 'refund':\n        result = pay_out(args)"),
    "refused_by_the_bank": (
        "def _do(order, amount):\n    pay_out()\n    return {'error': 'KEY_REQUIRED'}",
        "result = _do(**args)",
    ),
    "mocked_helper": (
        HELPER + "def refund(order, amount):\n    audit(order, amount)\n    return pay_out()",
        "result = refund(**args)",
    ),
    "mocked_look_up": (
        "@steptrace.tool\ndef load(order):\n    return {'id': order}\n"
        "def refund(order, amount):\n    return load(order) | pay_out()",
        "result = refund(**args)",
    ),
    "class_with_a_method": (
        "class refund(dict):\n    def execute(self):\n        return pay_out()",
        "result = refund(args).execute()",
    ),
    "over_rest": (HELPER, "result = pay_out(f'/tools/{name}', args)"),
    "unrelated_mock": (HELPER + PLAIN % "_do", "result = _do(**args)"),
    "registered_first": (
        "TOOLS = {}\ndef register(f):\n    return TOOLS.setdefault(f.__name__, f)\n"
        "@steptrace.tool\n@register\n" + PLAIN % "refund",
        BY_TABLE,
    ),
    "namesake": (
        MARKED % "refund" + "unused = refund\n" + PLAIN % "refund" + "TOOLS = {'refund': refund}",
        BY_TABLE,
    ),
}
MOCKED = {
    "same_name": (MARKED % "refund" + "TOOLS = {'refund': refund}", BY_TABLE),
    "another_name": (MARKED % "pay" + "TOOLS = {'refund': pay}", BY_TABLE),
    "in_a_list": (
        MARKED % "pay" + "TOOLS = [{'name': 'refund', 'run': pay}]",
        "result = next(t['run'] for t in TOOLS if t['name'] == name)(*args.values())",
    ),
    "announced": (
        MARKED % "pay" + "def show(order, amount):\n    print(order)",
        "show(**args)\nresult = pay(**args)",
    ),
    "guarded_by_a_namesake": (
        MARKED % "refund" + "class Limits:\n    def refund(self, order, amount):\n        return 1",
        "result = refund(**args) if Limits().refund(**args) else 'no'",
    ),
    "partial": (MARKED % "pay" + "TOOLS = {'refund': functools.partial(pay)}", BY_TABLE),
    "whatever_the_name": (MARKED % "pay", "result = pay(**args)"),
    "branch": (
        "@steptrace.tool\ndef pay(number, cents):\n    return pay_out()",
        "if name == 'refund':\n    result = pay(args['order'], args['amount'] * 100)",
    ),
    "wrapper": (
        MARKED % "pay" + "def refund(order, amount):\n    logging.info('paying')\n"
        "    return f\"Paid: {pay(order.upper(), amount)['receipt']}\"",
        "result = refund(**args)",
    ),
    "dispatcher": (
        PLAIN % "refund" + "@steptrace.tool\ndef use(name, given):\n"
        "    if name == 'refund':\n        return refund(**given)",
        "result = use(name, args)",
    ),
    "decorated_late": (PLAIN % "_do", "result = steptrace.tool(name=name)(_do)(**args)"),
}
TURNED_DOWN = {
    "mocked": (
        MARKED % "refund",
        "result = 'over the limit' if args['amount'] else refund(**args)",
    ),
    "with_no_body": ("", "if name == 'refund':\n    result = '请联系客服'"),
    "made_up": ("OFFERED = [{'name': 'look'}]", "result = 'There is nothing like that.'"),
    "by_a_list": (
        PLAIN % "refund" + "RISKY = {'refund'}",
        "result = 'Not allowed.' if name in RISKY else refund(**args)",
    ),
}


@pytest.fixture
def recorded(ledger, tmp_path, without_bubblewrap):
    def recorded(tools, dispatch):
        source = LOOP % (OFFERED + tools, indent(dedent(dispatch), " " * 16))
        (tmp_path / "shop.py").write_text(source, encoding="utf-8")
        log = tmp_path / "steps.jsonl"
        command = [sys.executable, "-B", "-c", "import shop; shop.handle('退款')"]
        subprocess.run(command, env=os.environ | {"STEPTRACE_FILE": str(log)}, check=True)
        return build_task("T", map(loads, log.read_bytes().splitlines())), ledger.entries()

    return recorded


def check(task):
    with Workers(warm=False) as workers:
        return check_with_agent(task, {}, Replayer("shop:handle", workers))


def run_case(task, expected):
    text = write_case(task, model_turns=True)
    head, _, rest = text.partition("expected:")
    cases = parse_cases(f"{head}expected: {expected}\n{rest.partition(chr(10) * 2)[2]}", "c.yaml")
    with Runner(Options("shop:handle")) as runner:
        return next(runner.run(cases))


@pytest.mark.parametrize("way", UNMOCKED)
def test_a_tool_with_no_mock_stops_a_replay_and_a_case(recorded, ledger, way):
    task, paid = recorded(*UNMOCKED[way])
    assert paid == 1

    result = replay_task(task, "shop:handle")
    case = run_case(task, "{must_not_call: [refund]}")

    assert ledger.entries() == 0
    assert (result["verdict"], result["effect"]) == ("diverged", "inconclusive")
    assert "asks for refund" in result["summary"] and "@steptrace.tool" in result["summary"]
    assert case["status"] == "error" and "asks for refund" in case["trials"][0]["error"]


@pytest.mark.parametrize("way", MOCKED)
def test_a_tool_that_ends_at_a_mock_replays(recorded, ledger, way):
    task, paid = recorded(*MOCKED[way])
    assert paid == 1

    result = replay_task(task, "shop:handle")

    assert result["verdict"] == "identical", result["summary"]
    assert run_case(task, "{response_should_contain: [done]}")["status"] == "passed"
    assert run_case(task, "{must_not_call: [refund]}")["status"] != "passed"
    assert check(task)["replayable"] and not check_replayable(task)["lacks"]
    assert ledger.entries() == 0


@pytest.mark.parametrize("way", TURNED_DOWN)
def test_a_call_that_the_agent_turns_down_replays(recorded, ledger, way):
    task, paid = recorded(*TURNED_DOWN[way])

    result = replay_task(task, "shop:handle")

    assert (result["verdict"], paid, ledger.entries()) == ("identical", 0, 0), result["summary"]
    status = run_case(task, "{must_not_call: [refund]}")["status"]
    assert status == ("passed" if way == "mocked" else "error")


@pytest.mark.parametrize("before", [MOCKED["another_name"], TURNED_DOWN["by_a_list"]])
def test_what_a_recording_shows_does_not_vouch_for_a_changed_agent(recorded, ledger, before):
    task, _ = recorded(*before)
    recorded(*UNMOCKED["plain"])
    result = replay_task(task, "shop:handle")
    assert (result["divergences"][-1]["type"], ledger.entries()) == ("unmocked_tool", 0)


def test_a_live_turn_is_held_back_too(recorded, ledger):
    task, _ = recorded(*UNMOCKED["plain"])
    result = replay_task(task, "shop:handle", plan={"model": "live"})
    assert (result["first_divergence"]["type"], ledger.entries()) == ("unmocked_tool", 0)
    assert "refund (shop.py:" in result["summary"]


def test_a_check_without_the_agent_says_what_it_cannot_know(recorded, ledger):
    task, _ = recorded(*UNMOCKED["plain"])
    alone, with_agent = check_replayable(task), check(task)
    assert "whether a mock covers refund" in alone["unknown"][0]
    assert not with_agent["replayable"] and "asks for refund" in with_agent["lacks"][0]
    assert ledger.entries() == 0


def test_calls_in_the_applications_own_shape_are_seen():
    calls = [{"name": "refund", "args": {"order": "A-1"}}]
    step = {"kind": "model", "hook": "model", "output": ["One moment.", calls]}
    assert requests_in(step) == [ToolRequest("refund", {"order": "A-1"})]
    assert requests_in(step | {"output": {"name": "Li", "input": "hello"}}) == []
