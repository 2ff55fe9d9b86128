"""A generic chat loop, which replays an imported transcript such as a tau-bench run."""

import json
import os
from pathlib import Path

from openai import OpenAI

import steptrace

completions = OpenAI().chat.completions
SYSTEM_PROMPT = Path(os.environ["PROMPT_FILE"]).read_text() if "PROMPT_FILE" in os.environ else ""


@steptrace.observe
def next_user_turn() -> str:
    return input("> ")


def call_tool(name: str, arguments: dict) -> str:
    @steptrace.tool(name=name)
    def tool(**arguments: object) -> str:
        return input(f"The result of {name}({arguments}): ")

    return tool(**arguments)


def handle(message: str, call_tool=call_tool) -> None:
    messages = [{"role": "system", "content": SYSTEM_PROMPT}] if SYSTEM_PROMPT else []
    while "###STOP###" not in message:
        messages.append({"role": "user", "content": message})
        while True:
            reply = completions.create(model="gpt-4o", messages=messages).choices[0].message
            messages.append(reply.model_dump(exclude_none=True))
            if not reply.tool_calls:
                break
            for call in reply.tool_calls:
                result = call_tool(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
                if call.function.name == "transfer_to_human_agents":
                    return
        message = next_user_turn()
