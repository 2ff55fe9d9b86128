import bank
from agents import Agent, Runner, function_tool
from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)
TOOLS = [function_tool(function) for function in bank.TOOLS]
SERVERS = {
    "stdio": (MCPServerStdio, bank.STDIO),
    "http": (MCPServerStreamableHttp, {"url": bank.URL}),
}


async def handle(message: str) -> str:
    feature = bank.feature_of(message)
    agent = Agent(name="refunds", model="gpt-4.1", instructions=bank.prompt(), tools=TOOLS)
    if feature in SERVERS:
        kind, params = SERVERS[feature]
        async with kind(params, client_session_timeout_seconds=120) as server:
            agent = agent.clone(tools=TOOLS[-1:], mcp_servers=[server])
            return (await Runner.run(agent, message)).final_output
    if feature == "streaming":
        run = Runner.run_streamed(agent, message)
        async for _event in run.stream_events():
            pass
        return run.final_output
    if feature == "structured":
        return (await Runner.run(agent.clone(output_type=bank.Reply), message)).final_output.text
    return (await Runner.run(agent, message)).final_output
