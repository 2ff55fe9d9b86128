"""Own loops, whose caller keeps the history."""

import json
import os
from datetime import UTC, datetime

import world
from anthropic import Anthropic
from openai import OpenAI

import steptrace

TODAY = datetime.now(UTC).date()
RULE = "Be curt." if os.environ.get("CHANGED") else "Be kind."
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}


@steptrace.tool
def look(order: str) -> dict:
    world.from_python()
    return {"late": True}


def chat(message, history, rule):
    tools = [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}]
    history.append({"role": "user", "content": message})
    while True:
        messages = [{"role": "system", "content": rule}, *history]
        answer = OpenAI().chat.completions.create(model="gpt-4.1", messages=messages, tools=tools)
        said = answer.choices[0].message
        history.append(said.model_dump(exclude_none=True))
        if not said.tool_calls:
            return said.content
        for call in said.tool_calls:
            result = json.dumps(look(**json.loads(call.function.arguments)))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})


def claude(message, history, rule):
    assert all(earlier["role"] in ("user", "assistant") for earlier in history)
    tools = [{"name": "look", "input_schema": SCHEMA}]
    history.append({"role": "user", "content": message})
    while True:
        answer = Anthropic().messages.create(
            model="claude-sonnet-4-5", max_tokens=99, system=rule, messages=history, tools=tools
        )
        history.append({"role": "assistant", "content": answer.model_dump()["content"]})
        results = [
            {"type": "tool_result", "tool_use_id": b.id, "content": json.dumps(look(**b.input))}
            for b in answer.content
            if b.type == "tool_use"
        ]
        if not results:
            return answer.content[0].text
        history.append({"role": "user", "content": results})


@steptrace.model
def complete(messages):
    answer = OpenAI().chat.completions.create(model="gpt-4.1", messages=messages)
    return answer.choices[0].message.content


def wrapped(message, history, rule):
    history.append({"role": "user", "content": message, "name": "ann"})
    said = complete([{"role": "system", "content": rule}, *history])
    history.append({"role": "assistant", "content": said})
    return said


def handle(message, history, user_id, *, conversation_id=None):
    loop = globals()[message.split()[0]]
    return loop(
        message, history, f"{RULE} It is {TODAY}. You serve {user_id} in {conversation_id}."
    )


def record(turn):
    from openinference.instrumentation.anthropic import AnthropicInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from opentelemetry import trace

    def traced(message, history, name):
        trace.get_current_span().set_attributes({"user.id": "ann", "session.id": name})
        handle(message, history, "ann", conversation_id=name)

    history = []
    for number in (1, 2, 3):
        message, who = f"wrapped hello {number}", {"user_id": "ann", "conversation_id": "w"}
        with steptrace.task(f"loop-wrapped-{number}", input=message, **who) as task:
            task.finish("completed", output=handle(message, history, **who))
    steptrace.flush()
    OpenAIInstrumentor().instrument()
    AnthropicInstrumentor().instrument()
    for name in ("chat", "claude"):
        history = []
        for number, wish in enumerate(("look A-1", "hello", "look A-2"), 1):
            turn(f"{name}-{number}", traced, f"{name} {wish}", history, f"loop-{name}")
