import asyncio

import bank
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from strands import Agent, tool
from strands.hooks import BeforeToolCallEvent
from strands.models.openai import OpenAIModel
from strands.session import FileSessionManager
from strands.tools.mcp import MCPClient


def agent_with(tools, **options):
    model = OpenAIModel(model_id="gpt-4.1")
    return Agent(model, tools=tools, system_prompt=bank.prompt(), callback_handler=None, **options)


def ask_first(event):
    if event.tool_use["name"] == "compensate_order" and not event.interrupt("pay"):
        event.cancel_tool = "It was refused."


def approved(agent, message):
    agent.hooks.add_callback(BeforeToolCallEvent, ask_first)
    result = agent(message)
    while result.stop_reason == "interrupt":
        said = [
            {"interruptId": i.id, "response": bank.approves(message)} for i in result.interrupts
        ]
        result = agent([{"interruptResponse": one} for one in said])
    return str(result)


async def streamed(agent, message):
    return "".join([event.get("data", "") async for event in agent.stream_async(message)])


def handle(message: str) -> str:
    feature, tools = bank.feature_of(message), [tool(function) for function in bank.TOOLS]
    if feature == "stdio":
        server = StdioServerParameters(**bank.STDIO)
        with MCPClient(lambda: stdio_client(server), startup_timeout=120) as client:
            return str(agent_with([*client.list_tools_sync(), tools[-1]])(message))
    if feature == "http":
        client = MCPClient(lambda: streamable_http_client(bank.URL), prefix="bank")
        return str(agent_with([client, tools[-1]])(message))
    if feature == "approval":
        return approved(agent_with(tools), message)
    if feature == "streaming":
        return asyncio.run(streamed(agent_with(tools), message))
    if feature == "structured":
        return agent_with(tools)(message, structured_output_model=bank.Reply).structured_output.text
    saved = FileSessionManager(session_id=feature, storage_dir="sessions")
    return str(agent_with(tools, session_manager=saved if feature == "later" else None)(message))
