import json
from collections import defaultdict
from math import comb

import pytest

from steptrace.hashing import args_hash
from steptrace_analysis.messages import normalise_messages
from tests.collector.importers.reading import read, read_clean, tasks_in
from tests.support import shared

TAU_BENCH = "corpus/tau-bench/gpt-4o-airline.json"


def calls(*pairs):
    return {
        "role": "assistant",
        "content": "Checking.",
        "tool_calls": [
            {"id": call_id, "function": {"name": "weather", "arguments": json.dumps({"in": city})}}
            for call_id, city in pairs
        ],
    }


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


ASK = {"role": "user", "content": "天气?"}
ANSWER = {"role": "assistant", "content": "Rain."}
CHAT = [ASK, calls(("a", "Oslo")), result("a", '{"rain":  true}'), ANSWER]


def total(tasks, name):
    return sum(task[name] for task in tasks)


def of_kind(task, kind):
    return [step for step in task["steps"] if step["kind"] == kind]


@pytest.fixture(scope="module")
def airline():
    return tasks_in(shared(TAU_BENCH))


def test_tau_bench_figures(airline):
    names = ["success", "model_calls", "tool_calls", "tool_failures", "step_count"]
    assert len(airline) == 200
    assert [total(airline, name) for name in names] == [84, 2454, 1164, 73, 3618]
    assert {(t["input_tokens"], t["cost_usd"], t["timed"]) for t in airline} == {
        (None, None, False)
    }
    wins = defaultdict(int)
    for task in airline:
        wins[task["case_id"]] += task["success"]
    pass_k = [
        round(sum(comb(n, k) for n in wins.values()) / comb(4, k) / 50, 3) for k in (1, 2, 3, 4)
    ]
    assert pass_k == [0.420, 0.273, 0.220, 0.200]
    twice = [task for task in airline if task["tool_path"].count("book_reservation") > 1]
    assert (len(twice), total(twice, "success")) == (15, 1)


def test_every_tau_bench_conversation_can_be_rebuilt_from_its_steps(airline):
    for task, run in zip(airline, json.loads(shared(TAU_BENCH).read_text()), strict=True):
        rebuilt = []
        for step in task["steps"][1:]:
            if step["kind"] == "tool":
                rebuilt.append(
                    result(step["tool_call_id"], step["tool_result"]) | {"name": step["tool_name"]}
                )
            else:
                rebuilt += step["output" if step["kind"] == "model" else "input"]
        assert rebuilt == normalise_messages(run["traj"])
        assert task["input"] == run["traj"][1]["content"]


@pytest.mark.parametrize(
    ("name", "figures", "cost"),
    [
        ("gpt-4.1", [18, 620, 4_701_015, 45_153, 207, 0, 0], 3.1110),
        ("fine-tuned", [30, 1013, 9_749_306, 37_043, 656, 10, 1013], None),
    ],
)
def test_tau2_bench_figures(name, figures, cost):
    tasks = tasks_in(shared(f"corpus/tau2-bench/telecom-{name}.json"))
    names = [
        "success",
        "model_calls",
        "input_tokens",
        "output_tokens",
        "tool_calls",
        "tool_failures",
        "unpriced_calls",
    ]
    assert len(tasks) == 40
    assert [total(tasks, name) for name in names] == figures
    if cost:
        assert round(total(tasks, "cost_usd"), 4) == cost
    else:
        assert {task["cost_usd"] for task in tasks} == {None}
    assert len({task["version"] for task in tasks}) == 1
    for task in tasks:
        assert task["timed"] and task["version"] == task["model"]
        assert [step["seq"] for step in task["steps"]] == list(range(len(task["steps"])))


def test_a_simulated_user_is_not_the_agent(save):
    usage = {"prompt_tokens": 10, "completion_tokens": 2}
    call = {"id": "u", "name": "reboot", "arguments": {}, "requestor": "user"}
    messages = [
        {"role": "assistant", "content": "Hi!", "usage": None, "timestamp": "2026-01-01T00:00:00"},
        {"role": "user", "tool_calls": [call], "usage": usage, "cost": 5.0},
        {"role": "tool", "id": "u", "content": "Error", "requestor": "user", "error": True},
        ASK | {"timestamp": "2026-01-01T00:00:01"},
        ANSWER | {"usage": usage, "cost": 0.25, "timestamp": "2026-01-01T00:00:03"},
    ]
    run = {"id": "s", "task_id": "c", "termination_reason": "max_steps", "messages": messages}
    (task,) = tasks_in(save({"info": {"agent_info": {"llm": "m"}}, "simulations": [run]}))
    assert (task["model_calls"], task["tool_calls"], task["input_tokens"]) == (1, 0, 10)
    assert (task["cost_usd"], task["outcome"], task["case_id"]) == (0.25, "budget_exhausted", "c")
    assert of_kind(task, "model")[0]["latency_ms"] == 2000


def test_an_openai_transcript(save):
    tools = [{"type": "function", "function": {"name": name}} for name in ("weather", "time")]
    (task,) = tasks_in(
        save({"task_id": 7, "trial": 1, "reward": "1.0", "tools": tools, "messages": CHAT})
    )
    assert task["task_id"].startswith("case-7-trial-1-")
    assert (task["input"], task["output"], task["case_id"]) == ("天气?", "Rain.", "7")
    assert (task["outcome"], task["outcome_inferred"], task["success"]) == ("completed", True, True)
    assert [step["kind"] for step in task["steps"]] == ["task", "message", "model", "tool", "model"]
    _, _, model, tool, _ = task["steps"]
    assert (model["selected"], model["reason_summary"]) == ("weather", "Checking.")
    assert model["candidates"] == ["weather", "time"]
    assert {"selected", "reason_summary", "candidates"} <= set(model["derived"])
    assert tool["tool_result"] == '{"rain":  true}'
    assert tool["tool_args_hash"] == args_hash({"in": "Oslo"})


def test_an_anthropic_transcript(save):
    usage = {"input_tokens": 86, "cache_read_input_tokens": 17817, "output_tokens": 5}
    use = {"type": "tool_use", "id": "a", "name": "pay", "input": {"sum": 1}}
    refusal = {"type": "tool_result", "tool_use_id": "a", "content": "no key", "is_error": True}
    messages = [
        ASK,
        {"role": "assistant", "content": [use], "usage": usage},
        {"role": "user", "content": [refusal]},
        ANSWER,
    ]
    (task,) = tasks_in(save({"model": "claude", "system": "Be kind.", "messages": messages}))
    assert (task["model_calls"], task["tool_calls"], task["tool_failures"]) == (2, 1, 1)
    assert (task["input_tokens"], task["cached_input_tokens"]) == (17903, 17817)
    assert task["steps"][1]["input"] == [{"role": "system", "content": "Be kind."}]


def test_a_responses_transcript(save):
    call = {"type": "function_call", "call_id": "a", "name": "pay", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "a", "output": "paid"}
    (task,) = tasks_in(save({"messages": [ASK, {"type": "reasoning"}, call, output, ANSWER]}))
    assert task["model_calls"] == 2
    assert [step["tool_result"] for step in of_kind(task, "tool")] == ["paid"]


def test_results_find_their_calls_although_ids_are_reused(save):
    messages = [ASK, calls(("a", "Lost"))]
    messages += [calls(("a", "Oslo"), ("b", "Rome")), result("b", "sun"), result("a", "rain")]
    messages += [calls(("a", "Bern"), ("a", "Lima")), result("a", "snow"), result("a", "")]
    (task,) = tasks_in(save({"messages": messages}))
    pairs = {step["tool_args"]["in"]: step.get("tool_result") for step in of_kind(task, "tool")}
    assert pairs == {"Lost": None, "Oslo": "rain", "Rome": "sun", "Bern": "snow", "Lima": ""}


@pytest.mark.parametrize(
    ("length", "outcome"), [(1, "failed"), (2, "unknown"), (3, "failed"), (4, "completed")]
)
def test_a_transcript_that_breaks_off_is_not_completed(save, length, outcome):
    assert tasks_in(save({"messages": CHAT[:length]}))[0]["outcome"] == outcome


def test_ids_survive_saving_again_and_differ_between_runs(save):
    runs = [
        {"task_id": 1, "traj": CHAT},
        {"task_id": 1, "traj": CHAT},
        {"task_id": 1, "traj": [ASK]},
    ]
    again = "\r\n".join(json.dumps(run, sort_keys=True, ensure_ascii=False) for run in runs)
    records = read_clean(save(runs))
    assert len({record.stream for record in records}) == 3
    assert read_clean(save(again.encode("utf-16"), "renamed")) == records


def test_bare_messages_are_one_transcript(save):
    expected = read_clean(save({"messages": CHAT}))
    assert read_clean(save(CHAT)) == expected
    assert read_clean(save("\n".join(map(json.dumps, CHAT)))) == expected
    assert len(tasks_in(save(f"{json.dumps(CHAT)}\n{json.dumps(CHAT[:2])}"))) == 2


def test_a_log_of_messages_is_split_where_the_conversation_changes(save):
    lines = [json.dumps(message | {"session_id": name}) for name in "ab" for message in CHAT]
    tasks = tasks_in(save("\n".join(lines)))
    assert [(task["conversation_id"], task["step_count"]) for task in tasks] == [("a", 3), ("b", 3)]


def test_a_table_may_hold_transcripts(save):
    cell = json.dumps([ASK, ANSWER]).replace('"', '""')
    (task,) = tasks_in(save(f'task_id,reward,input_tokens,messages\n7,1,25,"{cell}"'))
    assert (task["case_id"], task["success"], task["output"]) == ("7", True, "Rain.")
    assert (task["model_calls"], task["input_tokens"]) == (1, 25)


def test_a_bad_run_is_named_and_the_others_are_kept(save):
    runs = [{"messages": [ASK, 5]}, {"messages": CHAT}, {"messages": CHAT, "reward": "good"}]
    records, problems = read(save(runs))
    assert len({record.stream for record in records}) == 1
    assert problems[0].startswith("line 1, item 1: message 2:")
    assert problems[1].startswith("line 1, item 3: reward is 'good'")
