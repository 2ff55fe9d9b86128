"""A later turn of a conversation replays with its history, its state and its date."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from steptrace_replay.cases.writing import write_case
from steptrace_replay.recorded.prompts import essence
from tests.frameworks.conversations import PATH, told

CONVERSATIONS = [
    *("langgraph-chat", "langgraph-streamed", "langgraph-notes", "langgraph-remote"),
    *("pydantic_ai-chat", "pydantic_ai-stored", "openai_agents-chat", "openai_agents-streamed"),
    *("loop-chat", "loop-claude", "loop-wrapped"),
]


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_every_turn_is_identical(name, conversations):
    for number in (1, 2, 3):
        conversations.assert_identical(f"{name}-{number}")
    assert conversations.task(f"{name}-3")["input"].endswith(("look A-2", "hello 3"))


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_a_changed_prompt_diverges_at_the_first_model_call(name, conversations):
    result, _ = conversations.replay(f"{name}-3", change="CHANGED")
    first = result["first_divergence"]
    assert (first["type"], first["step_number"]) == ("prompt", 1), told(result)
    assert ["curt" in change["after"] for change in first["changes"]] == [True]


def test_a_parent_command_is_a_handoff(conversations):
    conversations.assert_identical("langgraph-handoff")
    steps = conversations.task("langgraph-handoff")["steps"]
    assert [step["selected"] for step in steps if step["kind"] == "handoff"] == ["billing"]
    assert not any("error_type" in step for step in steps)


def test_a_refused_first_call_has_the_new_message_as_its_input(conversations):
    assert conversations.task("pydantic_ai-limited")["input"] == "chat 429"
    assert conversations.task("openai_agents-limited")["input"] == "chat 429"
    conversations.assert_identical("pydantic_ai-limited")


@pytest.mark.parametrize("task_id", ["langgraph-chat-3", "loop-chat-3"])
def test_the_clock_can_be_left_alone(task_id, conversations):
    result, _ = conversations.replay(task_id, {"clock": "real"})
    [change] = result["first_divergence"]["changes"]
    assert f"{datetime.now(UTC):%F}" in change["after"]
    # The replay's own steps have the real time under either clock.
    started = datetime.fromisoformat(conversations.assert_identical(task_id)["started_at"])
    assert abs(datetime.now(UTC) - started) < timedelta(minutes=5)


@pytest.mark.parametrize(
    "name", ["langgraph-notes", "pydantic_ai-stored", "openai_agents-chat", "loop-claude"]
)
def test_a_case_shows_the_model_what_the_original_saw(name, conversations):
    task = conversations.task(f"{name}-3")
    steps = conversations.run_case(name, write_case(task, model_turns=True))
    was, now = (
        essence([step["input"] for step in side if step["kind"] == "model"][-1])
        for side in (task["steps"], steps)
    )
    assert now["messages"] == was["messages"]
    assert now["system"] == was["system"] or name == "openai_agents-chat"


def test_a_case_keeps_a_command_and_an_artifact(conversations):
    for number, shown in ((1, "Delays [3]"), (2, "Tier gold")):
        text = write_case(conversations.task(f"langgraph-chat-{number}"), model_turns=True)
        steps = conversations.run_case("langgraph", text)
        first, last = (step["input"][0]["content"] for step in steps if step["kind"] == "model")
        assert shown not in first and shown in last


def test_a_conversation_replays_turn_by_turn(conversations):
    command = [Path(sys.executable).with_name("steptrace"), "replay", "--conversation", "loop-chat"]
    command += ["--agent", "turns_loop:handle", "--url", conversations.server.url, "--json"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(PATH)}
    printed = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    results = [(result["task_id"], result["verdict"]) for result in json.loads(printed)["results"]]
    assert results == [(f"loop-chat-{number}", "identical") for number in (1, 2, 3)]
