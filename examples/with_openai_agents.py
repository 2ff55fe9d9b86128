"""A streaming OpenAI Agents SDK agent that knows nothing of steptrace."""

import asyncio
import sys

import shop
import tracing
from agents import Agent, Runner, function_tool
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

# It takes the place of the SDK's own exporter, which uploads traces to OpenAI.
OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)


@function_tool(strict_mode=False)
def query_order(order_id: str) -> dict:
    """Look an order up."""
    return shop.find_order(order_id)


@function_tool(strict_mode=False)
def compensate_order(order_id: str, amount: float, idempotency_key: str = "") -> dict:
    """Pay compensation for an order."""
    return shop.pay(order_id, amount, idempotency_key)


agent = Agent(
    name="refunds", model="gpt-4.1", instructions=shop.PROMPT, tools=[query_order, compensate_order]
)


async def handle(message: str) -> str:
    run = Runner.run_streamed(agent, message)
    async for _event in run.stream_events():
        pass
    return run.final_output


if __name__ == "__main__":
    with tracing.ticket(sys.argv[1]):
        print(asyncio.run(handle(sys.argv[2])))
