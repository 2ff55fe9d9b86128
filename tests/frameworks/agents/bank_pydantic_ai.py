import bank
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.mcp import MCPToolset

Agent.instrument_all()


def compensate_order(order_id: str, amount: float, idempotency_key: str = "") -> str:
    """Pay compensation for an order."""
    try:
        return bank.compensate_order(order_id, amount, idempotency_key)
    except PermissionError as refusal:
        raise ModelRetry(str(refusal)) from None


def tools_for(feature):
    if feature == "stdio":
        server = MCPToolset(StdioTransport(**bank.STDIO, keep_alive=False), init_timeout=120)
    elif feature == "http":
        server = MCPToolset(bank.URL, init_timeout=120).prefixed("bank")
    else:
        return {"tools": [bank.query_order, compensate_order]}
    return {"tools": [bank.opening_hours], "toolsets": [server]}


async def handle(message: str) -> str:
    feature = bank.feature_of(message)
    agent = Agent("openai:gpt-4.1", instructions=bank.prompt(), **tools_for(feature))
    if feature == "streaming":
        async with agent.run_stream(message) as run:
            return "".join([text async for text in run.stream_text(delta=True)])
    if feature in ("structured", "stdio"):
        return (await agent.run(message, output_type=bank.Reply)).output.text
    return (await agent.run(message)).output
