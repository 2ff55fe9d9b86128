import bank
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.mcp import MCPAdapter
from langchain_openai import ChatOpenAI
from openinference.instrumentation.langchain import LangChainInstrumentor

LangChainInstrumentor().instrument()
SERVERS = {"stdio": {"mcpServers": {"bank": bank.STDIO}}, "http": bank.URL}


def agent_with(tools, **options):
    return create_agent(ChatOpenAI(model="gpt-4.1"), tools, system_prompt=bank.prompt(), **options)


async def handle(message: str) -> str:
    feature, given = bank.feature_of(message), {"messages": [("user", message)]}
    if feature in SERVERS:
        async with MCPAdapter(SERVERS[feature]) as adapter:
            agent = agent_with([*await adapter.list_tools(), bank.opening_hours])
            return (await agent.ainvoke(given))["messages"][-1].text
    agent = agent_with(
        bank.TOOLS,
        middleware=[ToolRetryMiddleware(max_retries=0)],
        response_format=ToolStrategy(bank.Reply) if feature == "structured" else None,
    )
    if feature == "streaming":
        chunks = agent.astream(given, stream_mode="messages")
        return "".join(
            [chunk.text async for chunk, at in chunks if at["langgraph_node"] == "model"]
        )
    state = await agent.ainvoke(given)
    return (
        state["structured_response"].text if feature == "structured" else state["messages"][-1].text
    )
