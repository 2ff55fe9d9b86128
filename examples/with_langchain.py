"""A LangChain agent, which runs on LangGraph, and knows nothing of steptrace."""

import sys

import shop
import tracing
from langchain.agents import create_agent
from langchain_core.tools import ToolException, tool
from langchain_openai import ChatOpenAI
from openinference.instrumentation.langchain import LangChainInstrumentor

LangChainInstrumentor().instrument()


@tool
def query_order(order_id: str) -> dict:
    """Look an order up."""
    return shop.find_order(order_id)


@tool
def compensate_order(order_id: str, amount: float, idempotency_key: str = "") -> dict:
    """Pay compensation for an order."""
    try:
        return shop.pay(order_id, amount, idempotency_key)
    except shop.PayoutRefusedError as refusal:
        raise ToolException(str(refusal)) from None


compensate_order.handle_tool_error = True
agent = create_agent(
    ChatOpenAI(model="gpt-4.1"), [query_order, compensate_order], system_prompt=shop.PROMPT
)


def handle(message: str) -> str:
    return agent.invoke({"messages": [("user", message)]})["messages"][-1].content


if __name__ == "__main__":
    with tracing.ticket(sys.argv[1]):
        print(handle(sys.argv[2]))
