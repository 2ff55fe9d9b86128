"""A streaming loop on the Anthropic client, with no wrapper around its model calls."""

import sys

import loop_tools
import shop
from anthropic import Anthropic

import steptrace

steptrace.instrument()
client = Anthropic()
TOOLS = [{"name": name, "input_schema": schema} for name, schema in loop_tools.SCHEMAS.items()]


def handle(message: str) -> str:
    messages = [{"role": "user", "content": message}]
    while True:
        with client.messages.stream(
            model="claude-sonnet-4-6",
            max_tokens=1000,
            system=shop.PROMPT,
            messages=messages,
            tools=TOOLS,
        ) as stream:
            reply = stream.get_final_message()
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        results = [
            {"type": "tool_result", "tool_use_id": block.id}
            | {"content": loop_tools.call(block.name, block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": results})


if __name__ == "__main__":
    with steptrace.task(sys.argv[1], input=sys.argv[2]) as task:
        task.finish(output=handle(sys.argv[2]))
