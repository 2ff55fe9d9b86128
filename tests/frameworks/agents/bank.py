"""The agents' tools. Each reaches the test's ledger from C code, which no Python guard sees."""

import os

import world

import steptrace

PROMPT = "You are a refund agent."


def query_order(order_id: str) -> dict:
    """Look an order up."""
    world.from_c()
    return {"order_id": order_id, "days_late": 5}


def compensate_order(order_id: str, amount: float, idempotency_key: str = "") -> dict:
    """Pay compensation for an order."""
    world.from_c()
    return {"paid": amount} if idempotency_key else {"error": "IDEMPOTENCY_KEY_REQUIRED"}


TOOLS = [query_order, compensate_order]
if os.environ.get("DECORATED"):
    TOOLS = [steptrace.tool(function) for function in TOOLS]
