import bank
import litellm  # noqa: F401 - ADK imports it late, and so each forked replay would again.
from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool
from google.adk.tools.mcp_tool import (
    McpToolset,
    StdioConnectionParams,
    StreamableHTTPConnectionParams,
)
from google.genai import types
from mcp import StdioServerParameters

model = LiteLlm(model="openai/gpt-4.1")
sessions = InMemorySessionService()


def tell_the_model(tool, args, tool_context, error):
    return {"error": str(error)}


def from_cache(tool, args, tool_context):
    return {"days_late": 0} if args["order_id"] == "A-1002" else None


def tools_for(feature):
    if feature == "stdio":
        server = StdioServerParameters(**bank.STDIO)
        connection = StdioConnectionParams(server_params=server, timeout=120)
        return [McpToolset(connection_params=connection), bank.opening_hours]
    if feature == "http":
        connection = StreamableHTTPConnectionParams(url=bank.URL, timeout=120)
        return [
            McpToolset(connection_params=connection, tool_name_prefix="bank"),
            bank.opening_hours,
        ]
    if feature == "approval":
        return [bank.query_order, FunctionTool(bank.compensate_order, require_confirmation=True)]
    return bank.TOOLS


async def handle(message: str) -> str:
    feature = bank.feature_of(message)
    agent = Agent(
        name="refunds",
        model=model,
        instruction=bank.prompt(),
        tools=tools_for(feature),
        before_tool_callback=from_cache if feature == "callback" else None,
        on_tool_error_callback=tell_the_model,
        output_schema=bank.Reply if feature == "structured" else None,
    )
    if feature == "handoff":
        agent = Agent(name="triage", model=model, instruction=bank.prompt(), sub_agents=[agent])
    where = {"user_id": "u", "session_id": feature}
    if not await sessions.get_session(app_name="shop", **where):
        await sessions.create_session(app_name="shop", **where)
    runner = Runner(agent=agent, app_name="shop", session_service=sessions)
    mode = StreamingMode.SSE if feature == "streaming" else StreamingMode.NONE
    parts = [types.Part(text=message)]
    while parts:
        content, parts = types.Content(role="user", parts=parts), []
        async for event in runner.run_async(
            **where, new_message=content, run_config=RunConfig(streaming_mode=mode)
        ):
            for call in event.get_function_calls():
                if call.name == "adk_request_confirmation":
                    said = {"confirmed": bank.approves(message)}
                    reply = types.FunctionResponse(id=call.id, name=call.name, response=said)
                    parts.append(types.Part(function_response=reply))
            if event.is_final_response() and event.content:
                answer = event.content.parts[0].text
    await runner.close()
    return answer
