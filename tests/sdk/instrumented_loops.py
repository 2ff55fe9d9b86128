"""Plain loops, with ``instrument()`` and ``@tool`` and nothing around their model calls.

python instrumented_loops.py LOOP[:TASK_ID]…
"""

import asyncio
import json
import os
import sys

import anthropic
import loop_tools
import openai

import steptrace

# A client that is made first has missed the switch for content capture.
early = os.environ.get("CLIENT_FIRST") and anthropic.Anthropic()
steptrace.instrument()
chat, claude = openai.OpenAI().chat.completions, (early or anthropic.Anthropic()).messages
SCHEMAS = loop_tools.SCHEMAS.items()
FUNCTIONS = [{"name": name, "parameters": schema} for name, schema in SCHEMAS]
CHAT = {"model": "gpt-4.1", "tools": [{"type": "function", "function": f} for f in FUNCTIONS]}
CLAUDE = {"model": "claude-sonnet-4-6", "max_tokens": 99, "system": "You refund orders."}
CLAUDE["tools"] = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS]


def on_chat(message, ask=lambda messages: chat.create(messages=messages, **CHAT)):
    messages = [{"role": "user", "content": message}]
    while (reply := ask(messages).choices[0].message).tool_calls:
        messages.append(reply)
        for call in reply.tool_calls:
            result = loop_tools.call(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return reply.content


def on_chat_stream(message):
    def ask(messages):
        with chat.stream(messages=messages, **CHAT) as stream:
            return stream.get_final_completion()

    return on_chat(message, ask)


async def on_responses(message):
    create = openai.AsyncOpenAI().responses.create
    items = [{"role": "user", "content": message}]
    tools = [{"type": "function", **function} for function in FUNCTIONS]
    while not (reply := await create(model="gpt-4.1", input=items, tools=tools)).output_text:
        items += reply.output
        for call in reply.output:
            result = loop_tools.call(call.name, json.loads(call.arguments))
            items.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": result}
            )
    return reply.output_text


def on_claude(message, ask=lambda messages: claude.create(messages=messages, **CLAUDE)):
    messages = [{"role": "user", "content": message}]
    while (reply := ask(messages)).stop_reason == "tool_use":
        results = [
            {"type": "tool_result", "tool_use_id": use.id}
            | {"content": loop_tools.call(use.name, use.input)}
            for use in reply.content
        ]
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": results})
    return reply.content[0].text


def on_claude_stream(message):
    def ask(messages):
        with claude.stream(messages=messages, **CLAUDE) as stream:
            return stream.get_final_message()

    return on_claude(message, ask)


def handle(message):
    """The message names the loop, so that one process serves all of them."""
    answer = globals()[message](message)
    return asyncio.run(answer) if asyncio.iscoroutine(answer) else answer


if __name__ == "__main__":
    for loop, _, task_id in (word.partition(":") for word in sys.argv[1:]):
        if task_id:
            with steptrace.task(task_id, input=loop) as task:
                task.finish(output=handle(loop))
        else:
            handle(loop)
