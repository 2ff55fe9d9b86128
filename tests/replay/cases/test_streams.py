"""A streamed ``@model`` answer is one message, wherever a person reads it."""

import pytest
import yaml

from steptrace_app.terminal.step_view import step_view
from steptrace_dashboard.task.outline import preview
from steptrace_replay.cases.report import explain
from steptrace_replay.cases.writing import write_case
from tests.replay.cases import streaming_agents
from tests.replay.provider import provider
from tests.replay.support import record

ANSWER = "The order is late."


def script(request):
    if request["messages"][0]["content"] == "late":
        return {"role": "assistant", "content": ANSWER}
    call = {"id": "call_1", "name": "look_up", "arguments": {"order_id": "A-1"}}
    return {"role": "assistant", "tool_calls": [call]}


@pytest.mark.parametrize(
    "form", ["chat_objects", "chat_typed", "chat_dicts", "claude_events", "words"]
)
def test_it_is_shown_and_written_as_one_message_and_the_case_streams(form, run_case, monkeypatch):
    with provider(monkeypatch, script):
        task = record(streaming_agents.handle, form)
    last = [step for step in task["steps"] if step["kind"] == "model"][-1]
    text = write_case(task, model_turns=True)
    case = yaml.safe_load(text)
    case["expected"]["response_should_contain"] = [ANSWER]

    result = run_case(yaml.safe_dump(case), f"{streaming_agents.__name__}:handle")

    assert len(last["output"]) > 2 and preview(last) == ANSWER
    assert f"    output: assistant: {ANSWER}" in map(str, step_view(last, 1, None))
    assert ANSWER in text and "delta" not in text and text.count("\n") < 45, text
    assert result["status"] == "passed", explain(result)
    assert "BODY" not in result["trials"][0]["printed"]
