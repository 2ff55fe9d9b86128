"""Agents that print what their client gave them. The input is ``CLIENT SCRIPT!``.

As a script, it records: ``witness_agent.py RECORDER ORDER…``.
"""

import asyncio
import functools
import importlib
import json
import os
import sys
from urllib.request import urlopen

import anthropic
import openai

import steptrace
from tests.replay.wire_provider import TIMEOUT_S

URL = os.environ["TEST_PROVIDER_URL"]
SYSTEM = "Be kind."
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
GPT, CLAUDE = "gpt-4.1", "claude-sonnet-4-6"
for _name in os.environ.get("TEST_PRELOAD", "").split():
    importlib.import_module(_name)


def look_up(order: str) -> str:
    """Look an order up."""
    return "5 days"


look = steptrace.tool(name="look")(look_up) if __name__ != "__main__" else look_up
look_up.__name__ = "look"


def options(order):
    retries = 0 if "timeout" in order and __name__ == "__main__" else 2
    return {"timeout": TIMEOUT_S if "timeout" in order else 30, "max_retries": retries}


@functools.cache
def http(library):
    """Making one takes long, for the sake of its certificates."""
    return library.DefaultHttpxClient()


def new_token():
    with urlopen(f"{URL}/token", b"{}") as answer:
        return json.load(answer)["access_token"]


def gpt(order):
    if "azure" in order:
        return openai.AzureOpenAI(
            azure_endpoint=URL, azure_ad_token_provider=new_token, api_version="2024-10-21"
        )
    return openai.OpenAI(base_url=f"{URL}/v1", http_client=http(openai), **options(order))


class Expired:
    """Google credentials that get their token from the provider on loopback."""

    expired, token = True, None

    def refresh(self, request):
        self.token = new_token()


def claude(order):
    given = {"base_url": URL, "http_client": http(anthropic), **options(order)}
    if "bedrock" in order:
        return anthropic.AnthropicBedrock(
            aws_region="us-east-1", aws_access_key="a", aws_secret_key="b", **given
        )
    if "vertex" in order:
        return anthropic.AnthropicVertex(
            region="global", project_id="p", credentials=Expired(), **given
        )
    return anthropic.Anthropic(**given)


def chat(order):
    said = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": order}]
    tools = [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}]
    while True:
        create = functools.partial(gpt(order).chat.completions.create, model=GPT, tools=tools)
        if "stream" in order:
            chunks = [c.choices[0] for c in create(messages=said, stream=True) if c.choices]
            reply, reason = chunks[0].delta, chunks[-1].finish_reason
            reply.tool_calls = [call for c in chunks for call in c.delta.tool_calls or ()] or None
        else:
            [choice] = create(messages=said).choices
            reply, reason = choice.message, choice.finish_reason
        yield [reply.content, reply.refusal, reason]
        if not reply.tool_calls:
            return
        said.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            result = look(**json.loads(call.function.arguments))
            said.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses(order):
    items, chain = [{"role": "user", "content": order}], {}
    tools = [{"type": "function", "name": "look", "parameters": SCHEMA}, {"type": "web_search"}]
    if "conversation" in order:
        chain = {"conversation": gpt(order).conversations.create().id}
    while True:
        request = {"model": GPT, "instructions": SYSTEM, "input": items, "tools": tools, **chain}
        if "stream" in order:
            reply = list(gpt(order).responses.create(**request, stream=True))[-1].response
        else:
            reply = gpt(order).responses.create(**request)
        parts = [
            [p.type for p in i.content] if i.type == "message" else i.type for i in reply.output
        ]
        why = reply.incomplete_details and reply.incomplete_details.reason
        yield [reply.output_text, parts, reply.status, why]
        results = [
            {"type": "function_call_output", "call_id": item.call_id}
            | {"output": look(**json.loads(item.arguments))}
            for item in reply.output
            if item.type == "function_call"
        ]
        if not results:
            return
        if "chained" in order:
            chain = {"previous_response_id": reply.id}
        earlier = [*items, *(item.model_dump(exclude_none=True) for item in reply.output)]
        items = results if chain else earlier + results


def messages(order):
    said = [{"role": "user", "content": order}]
    tools = [{"name": "look", "input_schema": SCHEMA}]
    tools.append({"type": "web_search_20250305", "name": "web_search"})
    while True:
        request = {"model": CLAUDE, "max_tokens": 99, "system": SYSTEM, "messages": said}
        if "stream" in order:
            with claude(order).messages.stream(**request, tools=tools) as stream:
                reply = stream.get_final_message()
        else:
            reply = claude(order).messages.create(**request, tools=tools, stop_sequences=["END"])
        blocks = [getattr(b, b.type, b.type) for b in reply.content]
        blocks += [c.url for b in reply.content for c in getattr(b, "citations", None) or ()]
        yield [blocks, reply.stop_reason, reply.stop_sequence]
        if reply.stop_reason not in ("tool_use", "pause_turn"):
            return
        said.append({"role": "assistant", "content": reply.content})
        if results := [
            {"type": "tool_result", "tool_use_id": block.id, "content": look(**block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]:
            said.append({"role": "user", "content": results})


def embed(order):
    yield from chat(order)
    yield gpt(order).embeddings.create(model="embed", input="late").data[0].embedding


def count(order):
    said = [{"role": "user", "content": order}]
    yield claude(order).messages.count_tokens(model=CLAUDE, messages=said).input_tokens
    yield from messages(order)


def langchain(order):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    if "messages" in order:
        model = ChatAnthropic(model=CLAUDE, base_url=URL, **options(order))
    else:
        how = {"use_responses_api": "chat" not in order, "streaming": "stream" in order}
        how["use_previous_response_id"] = "chained" in order
        model = ChatOpenAI(model=GPT, base_url=f"{URL}/v1", **how, **options(order))
    agent = create_agent(model, [look_up], system_prompt=SYSTEM)
    for reply in agent.invoke({"messages": [("user", order)]})["messages"]:
        kinds = [block["type"] for block in reply.content if isinstance(block, dict)]
        facts = reply.response_metadata | reply.additional_kwargs
        keys = ("finish_reason", "stop_reason", "incomplete_details", "refusal")
        yield [reply.text, kinds, *map(facts.get, keys)]


def pydantic(order):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if "messages" in order:
        client = anthropic.AsyncAnthropic(base_url=URL, **options(order))
        if "vertex" in order:
            client = anthropic.AsyncAnthropicVertex(
                region="global", project_id="p", credentials=Expired(), base_url=URL
            )
        model = AnthropicModel(CLAUDE, provider=AnthropicProvider(anthropic_client=client))
    else:
        client = openai.AsyncOpenAI(base_url=f"{URL}/v1", **options(order))
        kind = OpenAIChatModel if "chat" in order else OpenAIResponsesModel
        model = kind(GPT, provider=OpenAIProvider(openai_client=client))
    settings = {"max_tokens": 99}
    if "chained" in order:
        settings["openai_previous_response_id"] = "auto"
    agent = Agent(model, instructions=SYSTEM, tools=[look_up], model_settings=settings)
    for reply in agent.run_sync(order).all_messages():
        if reply.kind == "response":
            yield [reply.text, [part.part_kind for part in reply.parts], reply.finish_reason]


def embedder(order):
    from pydantic_ai import Embedder
    from pydantic_ai.embeddings.openai import OpenAIEmbeddingModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIEmbeddingModel("embed", provider=OpenAIProvider(base_url=f"{URL}/v1"))
    yield Embedder(model, instrument=True).embed_query_sync("late").embeddings
    yield from pydantic(order)


def agents(order):
    import agents as sdk

    client = openai.AsyncOpenAI(base_url=f"{URL}/v1", **options(order))
    kind = sdk.OpenAIChatCompletionsModel if "chat" in order else sdk.OpenAIResponsesModel
    tools = [sdk.function_tool(look_up), *([] if "chat" in order else [sdk.WebSearchTool()])]
    agent = sdk.Agent(name="a", instructions=SYSTEM, model=kind(GPT, client), tools=tools)
    how = {"auto_previous_response_id": "chained" in order}
    how |= {"conversation_id": "conv_1"} if "conversation" in order else {}
    run = asyncio.run(sdk.Runner.run(agent, order, **how))
    yield [run.final_output, [item.type for item in run.new_items]]


def handle(order):
    seen = []
    try:
        seen.extend(globals()[order.split("_")[0].split()[0]](order))
    except Exception as error:
        facts = [getattr(error, name, None) for name in ("status_code", "code", "type")]
        seen.append([type(error).__name__, *facts, str(error).partition(", body:")[0]])
    print("SAW", json.dumps([order, seen]), flush=True)


def instrument(recorder):
    if recorder == "pydantic":
        importlib.import_module("pydantic_ai").Agent.instrument_all()
    if recorder == "agents":  # The SDK's own exporter would upload traces to OpenAI.
        importlib.import_module("agents").set_trace_processors([])
    for module, name in {
        "langchain": [("openinference.instrumentation.langchain", "LangChain")],
        "agents": [("openinference.instrumentation.openai_agents", "OpenAIAgents")],
        "openinference": [
            ("openinference.instrumentation.openai", "OpenAI"),
            ("openinference.instrumentation.anthropic", "Anthropic"),
        ],
        "openllmetry": [
            ("opentelemetry.instrumentation.openai", "OpenAI"),
            ("opentelemetry.instrumentation.anthropic", "Anthropic"),
        ],
    }.get(recorder, ()):
        getattr(importlib.import_module(module), f"{name}Instrumentor")().instrument()


if __name__ == "__main__":
    from examples import tracing

    instrument(sys.argv[1])
    for given in sys.argv[2:]:
        with tracing.ticket(f"{sys.argv[1]}-{given[:-1].replace(' ', '-')}"):
            handle(given)
