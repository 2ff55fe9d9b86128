"""One loop for each provider format, on the real clients. The input chooses."""

import json
import os

from anthropic import Anthropic
from openai import OpenAI

import steptrace

# The address is in the code, as it often is for a provider that is not OpenAI.
openai = OpenAI(base_url=os.environ["TEST_PROVIDER_URL"])
anthropic = Anthropic()
_loaded = openai.chat.completions, openai.responses, anthropic.messages


@steptrace.tool
def use(name, arguments):
    return {"done": name}


def chat(order):
    messages = [{"role": "system", "content": order["system"]}, {"role": "user", "content": "退款"}]
    tools = [{"type": "function", "function": {"name": name}} for name in order["tools"]]
    while True:
        request = {"model": "gpt-4.1", "messages": messages, "tools": tools}
        if order["stream"]:
            usage = {"include_usage": True}
            with openai.chat.completions.stream(**request, stream_options=usage) as stream:
                reply = stream.get_final_completion().choices[0].message
        else:
            reply = openai.chat.completions.create(**request).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            result = json.dumps(use(call.function.name, json.loads(call.function.arguments)))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses(order):
    items = [{"role": "user", "content": "退款"}]
    while True:
        request = {"model": "gpt-4.1", "instructions": order["system"], "input": items}
        if order["stream"]:
            with openai.responses.stream(**request) as stream:
                reply = stream.get_final_response()
        else:
            reply = openai.responses.create(**request)
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            return reply.output_text
        items += [call.model_dump(exclude_none=True) for call in calls]
        for call in calls:
            result = json.dumps(use(call.name, json.loads(call.arguments)))
            items.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": result}
            )


def messages(order):
    said = [{"role": "user", "content": "退款"}]
    while True:
        request = {"model": "claude-sonnet-4-6", "max_tokens": 99, "system": order["system"]}
        if order["stream"]:
            with anthropic.messages.stream(**request, messages=said) as stream:
                reply = stream.get_final_message()
        else:
            reply = anthropic.messages.create(**request, messages=said)
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        results = [
            {"type": "tool_result", "tool_use_id": b.id, "content": str(use(b.name, b.input))}
            for b in reply.content
        ]
        said += [{"role": "assistant", "content": reply.content}]
        said += [{"role": "user", "content": results}]


marked_chat = steptrace.model(name="marked_chat")(chat)


def upload(order):
    anthropic.post("/v1/files", cast_to=object, body={})


def hosted(order):
    server = {"type": "mcp", "server_label": "bank", "server_url": os.environ["TEST_PROVIDER_URL"]}
    openai.responses.create(model="gpt-4.1", input="pay", tools=[server])


def handle(order):
    with steptrace.task(input=order) as task:
        task.finish(output=globals()[order["api"]](order))
