"""A pydantic-ai agent that knows nothing of steptrace."""

import sys

import shop
import tracing
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.exceptions import ModelRetry


class Reply(BaseModel):
    text: str


Agent.instrument_all()
agent = Agent("openai:gpt-4.1", instructions=shop.PROMPT, output_type=Reply)


@agent.tool_plain
def query_order(order_id: str) -> dict:
    """Look an order up."""
    return shop.find_order(order_id)


@agent.tool_plain
def compensate_order(order_id: str, amount: float, idempotency_key: str = "") -> dict:
    """Pay compensation for an order."""
    try:
        return shop.pay(order_id, amount, idempotency_key)
    except shop.PayoutRefusedError as refusal:
        raise ModelRetry(str(refusal)) from None


def handle(message: str) -> str:
    return agent.run_sync(message).output.text


if __name__ == "__main__":
    with tracing.ticket(sys.argv[1]):
        print(handle(sys.argv[2]))
