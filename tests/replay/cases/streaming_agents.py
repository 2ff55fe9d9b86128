"""Loops whose ``@model`` function yields a provider's stream, in each form that is usual."""

import json
from collections.abc import Iterator

import anthropic
import openai
from openai.types.chat import ChatCompletionChunk

import steptrace

ASKED = {"model": "gpt-4.1", "stream": True}


@steptrace.tool
def look_up(order_id):
    return "late"


def chat_stream(messages):
    print("BODY")
    options = {"include_usage": True}
    create = openai.OpenAI().chat.completions.create
    return create(messages=messages, stream_options=options, **ASKED)


@steptrace.model
def chat_objects(messages):
    yield from chat_stream(messages)


@steptrace.model
def chat_typed(messages) -> Iterator[ChatCompletionChunk]:
    yield from chat_stream(messages)


@steptrace.model
def chat_dicts(messages):
    return (chunk.model_dump() for chunk in chat_stream(messages))


@steptrace.model
def claude_events(messages):
    with anthropic.Anthropic().messages.stream(
        model="c", max_tokens=9, messages=messages
    ) as stream:
        yield from stream


@steptrace.model
def words(messages):
    yield from ("The order ", "is ", "late.")


def read(form, messages):
    """The text, and the arguments of the tool call."""
    text = arguments = ""
    for item in globals()[form](messages):
        if form == "words":
            text += item
        elif form == "claude_events":
            text += item.text if item.type == "text" else ""
            arguments += item.partial_json if item.type == "input_json" else ""
        elif form == "chat_dicts":
            for delta in (choice["delta"] for choice in item["choices"]):
                text += delta["content"] or ""
                arguments += "".join(c["function"]["arguments"] for c in delta["tool_calls"] or ())
        else:
            assert form != "chat_typed" or isinstance(item, ChatCompletionChunk)
            for delta in (choice.delta for choice in item.choices):
                text += delta.content or ""
                arguments += "".join(call.function.arguments for call in delta.tool_calls or ())
    return text, arguments


def handle(form):
    with steptrace.task(input=form) as task:
        text, arguments = read(form, [{"role": "user", "content": "Where is it?"}])
        if arguments:
            text, _ = read(form, [{"role": "user", "content": look_up(**json.loads(arguments))}])
        task.finish(output=text)
