"""An agent's client gives it in a replay what it gave it in the run that a library recorded."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest

from steptrace_analysis.contract.records import Decoded, Record
from steptrace_analysis.settings.schema import Settings
from steptrace_analysis.tasks.build import build_task
from steptrace_collector.privacy.records import Protection
from steptrace_replay.cases.files import parse_cases
from steptrace_replay.cases.writing import write_case
from steptrace_replay.host.process import Workers
from steptrace_replay.host.readiness import check_replayable
from steptrace_replay.host.replayer import Replayer
from steptrace_replay.wire import messages
from steptrace_replay.wire.turn import turn_of
from tests.replay.wire_provider import wire_provider
from tests.support import ROOT

AGENT = "tests.replay.witness_agent"
# For each recorder, the scripts that each client plays.
FAITHFUL = {
    "anthropic": {
        "messages": "length empty sequence blocks thinking search pause timeout flaky",
        "messages_stream": "refusal thinking search",
        "messages_bedrock": "tool",
        "messages_bedrock_stream": "blocks",
        "messages_vertex_stream": "tool",
        "count": "plain",
        "count_bedrock": "plain",
    },
    "openinference": {
        "chat": "length empty refusal timeout dropped long",
        "chat_stream": "refusal filter",
        "chat_azure": "tool",
        "responses": "length refusal thinking blocks",
        "responses_stream": "filter search",
        "responses_chained": "tool",
        "responses_conversation": "tool",
        "embed": "plain",
        "messages": "sequence search cited long",
    },
    "openllmetry": {
        "chat": "length refusal long",
        "responses_chained": "tool",
        "messages": "empty thinking blocks",
    },
    "langchain": {
        "langchain_chat": "length refusal timeout long",
        "langchain_responses": "filter refusal thinking",
        "langchain_stream": "search",
        "langchain_chained": "tool",
        "langchain_messages": "refusal blocks search long",
    },
    "pydantic": {
        "pydantic_chat": "length empty timeout long",
        "pydantic_responses": "search blocks",
        "pydantic_chained": "tool",
        "pydantic_messages_vertex": "tool",
        "embedder": "plain",
        "pydantic_messages": "blocks thinking search",
    },
    "agents": {
        "agents_chat": "refusal long",
        "agents_responses": "length refusal search blocks timeout",
        "agents_chained": "tool",
        "agents_conversation": "tool",
    },
}
LOSSY = {"anthropic": ["messages long!"], "openllmetry": ["messages search!", "embed plain!"]}
LIVE = {
    "chat_stream": "refusal long busy",
    "responses_stream": "length search",
    "responses_chained": "tool",
    "responses_conversation": "tool",
    "messages_stream": "sequence thinking pause cited long",
    "messages_bedrock_stream": "search",
    "messages_vertex": "tool",
    "embed": "plain",
    "count": "plain",
}
PRELOAD = {
    "langchain": "langchain.agents langchain_openai langchain_anthropic",
    "pydantic": "pydantic_ai.models.openai pydantic_ai.models.anthropic",
    "agents": "agents",
}


def orders(scripts):
    return [f"{client} {name}!" for client, names in scripts.items() for name in names.split()]


def seen(printed):
    return dict(json.loads(found) for found in re.findall("^SAW (.*)", printed, re.M))


@contextmanager
def replaying(recorder=""):
    with pytest.MonkeyPatch.context() as patch, wire_provider() as provider:
        for name, value in {
            "TEST_PROVIDER_URL": provider.url,
            "TEST_PRELOAD": f"openai.resources anthropic.resources {PRELOAD.get(recorder, '')}",
            "OPENAI_API_KEY": "test",
            "ANTHROPIC_API_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
            "LANGSMITH_TRACING": "false",
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        with Workers(sys.path) as workers:
            yield provider, Replayer(f"{AGENT}:handle", workers).replay


@contextmanager
def recorded(recorder, server):
    """Gives a task by its order, what the agent saw in each, and a way to replay."""
    with replaying(recorder) as (provider, replay):
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "OTEL_SERVICE_NAME": "witness"}
        if recorder == "anthropic":  # The client always makes spans, by default without content.
            env["ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"] = "content"
        given = orders(FAITHFUL[recorder]) + LOSSY.get(recorder, [])
        command = [sys.executable, "-m", AGENT, recorder, *given]
        printed = subprocess.check_output(command, env=os.environ | env, cwd=ROOT, text=True)
        ids = {order: f"{recorder}-{order[:-1].replace(' ', '-')}" for order in given}
        provider.paths.clear()
        yield {k: server.service.get_task(v) for k, v in ids.items()}, seen(printed), replay
        assert provider.paths == []


def assert_faithful(replay, tasks, saw, given):
    results = {order: replay(tasks[order], {})[0] for order in given}
    for order, result in results.items():
        assert result["verdict"] == "identical", (order, result["summary"], result["divergences"])
    assert {order: seen(result["printed"]).get(order) for order, result in results.items()} == {
        order: saw[order] for order in given
    }


def edited(task, old, new):
    return json.loads(json.dumps(task).replace(old, new))


def stops_on(result):
    return [divergence["type"] for divergence in result["divergences"]]


@pytest.mark.timeout(300)
@pytest.mark.parametrize("recorder", ["langchain", "pydantic", "agents"])
def test_a_framework_gets_what_it_got(recorder, server):
    with recorded(recorder, server) as (tasks, saw, replay):
        assert_faithful(replay, tasks, saw, orders(FAITHFUL[recorder]))
        chained = tasks[f"{recorder}_chained tool!"]
        changed, _ = replay(chained, {"results": [{"step": 2, "value": "9 days"}]})
        assert stops_on(changed) == ["what_if", "prompt"]
        assert stops_on(replay(edited(chained, "Be kind", "Be curt"), {})[0]) == ["prompt"]


@pytest.mark.timeout(300)
def test_the_anthropic_clients_own_spans(server):
    with recorded("anthropic", server) as (tasks, saw, replay):
        assert_faithful(replay, tasks, saw, orders(FAITHFUL["anthropic"]))
        search = tasks["messages search!"]
        assert [s["tool_name"] for s in search["steps"] if s["kind"] == "tool"] == ["look"]

        # These spans hold an error's status and type, and not its message.
        [[*facts, _]] = seen(replay(tasks["messages long!"], {})[0]["printed"])["messages long!"]
        assert facts == ["BadRequestError", 400, None, "invalid_request_error"]

        faulted, _ = replay(search, {"faults": [{"type": "timeout", "step": 1}]})
        assert seen(faulted["printed"])["messages search!"][0][0] == "APITimeoutError"

        # The span counts thinking that it does not hold, and the agent then leaves a call out.
        task = tasks["messages blocks!"]
        look = next(step for step in task["steps"] if step["kind"] == "tool")
        task["steps"].append(look | {"step_id": "another"})
        assert replay(task, {})[0]["effect"] == "same"
        next(step for step in task["steps"] if step["kind"] == "model")["reasoning_tokens"] = 3
        result, _ = replay(task, {})
        assert result["effect"] == "inconclusive"
        assert "lacks the thinking blocks" in result["summary"]


@pytest.mark.timeout(300)
def test_openinference_on_the_clients(server):
    with recorded("openinference", server) as (tasks, saw, replay):
        assert_faithful(replay, tasks, saw, orders(FAITHFUL["openinference"]))
        assert check_replayable(tasks["embed plain!"])["lacks"] == []

        _, copy = replay(tasks["responses_chained tool!"], {})
        last = [step for step in copy["steps"] if step["kind"] == "model"][-1]
        roles = ["system", "user", "assistant", "tool", "assistant", "tool"]
        assert [message["role"] for message in last["input"]] == roles

        other_text, _ = replay(edited(tasks["embed plain!"], "late", "early"), {})
        assert stops_on(other_text) == ["blocked"]
        assert "@steptrace.tool" in other_text["first_divergence"]["message"]

        for order in ("messages search!", "messages sequence!", "responses refusal!"):
            [case] = parse_cases(write_case(tasks[order], model_turns=True), "case.yaml")
            turns = [step for step in tasks[order]["steps"] if step["kind"] == "model"]
            was, now = (
                [messages.response(turn_of(step, "m"), {}) | {"id": ""} for step in side]
                for side in (turns, [mock.answer({}) for mock in case.model_turns])
            )
            assert was == now


@pytest.mark.timeout(300)
def test_openllmetry_and_what_it_leaves_out(server):
    with recorded("openllmetry", server) as (tasks, saw, replay):
        assert_faithful(replay, tasks, saw, orders(FAITHFUL["openllmetry"]))
        [lack] = check_replayable(tasks["embed plain!"])["lacks"]
        assert "an embedding that was recorded without its vectors" in lack

        # As if the agent had looked its order up on seeing the result of the provider's search.
        task = tasks["messages search!"]
        look = next(step for step in task["steps"] if step["kind"] == "tool")
        task["steps"].append(look | {"step_id": "another"})
        result, _ = replay(task, {})
        assert (result["verdict"], result["effect"]) == ("diverged", "inconclusive")
        assert "tools that the provider ran" in result["summary"]


@pytest.mark.timeout(300)
def test_a_stored_live_run():
    with replaying() as (provider, replay):
        plan = {"model": "live", "stubs": {"look": "5 days"}}
        tasks, saw = {}, {}
        for order in orders(LIVE):
            opened = {"task_id": "T", "step_id": "t", "kind": "task", "terminal": "completed"}
            result, tasks[order] = replay(build_task("T", [opened | {"input": order}]), plan)
            saw |= seen(result["printed"])
        assert saw["embed plain!"][-1] == [0.5, -0.25, 0.125]
        assert saw["messages_vertex tool!"][-1] == [["Late."], "end_turn", None]
        assert saw["messages_bedrock_stream search!"][-1] == [["Late."], "end_turn", None]
        provider.paths.clear()
        assert_faithful(replay, tasks, saw, orders(LIVE))
        assert provider.paths == []


@pytest.mark.parametrize(("content", "kept"), [("full", True), ("none", False)])
def test_blocks_are_content(content, kept):
    parts = [{"type": "text", "content": text} for text in ("Private one.", "Private two.")]
    said = json.dumps([{"role": "assistant", "parts": parts}])
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.output.messages": said}
    span = Record("span", "trace", "span", {"attributes": attributes})
    [stored] = Protection(Settings(privacy={"content": content})).apply(Decoded([span])).records
    assert ("Private" in json.dumps(stored.body)) == kept
