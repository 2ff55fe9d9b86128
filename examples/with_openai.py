"""A loop on the OpenAI client, recorded by the SDK."""

import json
import sys

import loop_tools
import shop
from openai import OpenAI
from openai.types.chat import ChatCompletion

import steptrace

client = OpenAI()
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": schema}}
    for name, schema in loop_tools.SCHEMAS.items()
]


@steptrace.model
def ask(messages: list, tools: list) -> ChatCompletion:
    return client.chat.completions.create(model="gpt-4.1", messages=messages, tools=tools)


def handle(message: str) -> str:
    messages = [{"role": "system", "content": shop.PROMPT}, {"role": "user", "content": message}]
    while (reply := ask(messages, TOOLS).choices[0].message).tool_calls:
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            result = loop_tools.call(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return reply.content


if __name__ == "__main__":
    with steptrace.task(sys.argv[1], input=sys.argv[2]) as task:
        task.finish(output=handle(sys.argv[2]))
