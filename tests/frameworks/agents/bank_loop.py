import json

import bank
from mcp import Client, ClientSession, StdioServerParameters, stdio_client
from openai import AsyncOpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor

import steptrace

OpenAIInstrumentor().instrument()
TOOLS = {function.__name__: steptrace.tool(function) for function in bank.TOOLS}


async def ask(feature, **request):
    completions = AsyncOpenAI().chat.completions
    if feature == "streaming":
        async with completions.stream(**request) as stream:
            return (await stream.get_final_completion()).choices[0].message
    if feature == "structured":
        shape = {"name": "Reply", "schema": bank.Reply.model_json_schema()}
        request["response_format"] = {"type": "json_schema", "json_schema": shape}
    return (await completions.create(**request)).choices[0].message


async def loop(message, offered, call):
    messages = [{"role": "system", "content": bank.prompt()}, {"role": "user", "content": message}]
    tools = [{"type": "function", "function": function} for function in offered]
    while True:
        said = await ask(bank.feature_of(message), model="gpt-4.1", messages=messages, tools=tools)
        if not said.tool_calls:
            return said.content
        messages.append(said.model_dump(exclude_none=True))
        for asked in said.tool_calls:
            result = await call(asked.function.name, json.loads(asked.function.arguments))
            messages.append({"role": "tool", "tool_call_id": asked.id, "content": result})


async def call_here(name, arguments):
    try:
        return json.dumps(TOOLS[name](**arguments))
    except PermissionError as refusal:
        return f"Error: {refusal}"


async def loop_on(server, message):
    async def call(name, arguments):
        return (await server.call_tool(name, arguments)).content[0].text

    offered = [
        {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
        for tool in (await server.list_tools()).tools
    ]
    return await loop(message, offered, call)


async def handle(message: str) -> str:
    feature = bank.feature_of(message)
    if feature == "http":
        async with Client(bank.URL) as client:
            return await loop_on(client, message)
    if feature == "stdio":
        server = StdioServerParameters(**bank.STDIO)
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            return await loop_on(session, message)
    return await loop(message, [{"name": name} for name in TOOLS], call_here)
