"""The tools of the plain loops, marked so that a replay answers them."""

import json
from typing import Any

import shop

import steptrace


@steptrace.tool
def query_order(order_id: str) -> dict:
    """Look an order up."""
    return shop.find_order(order_id)


@steptrace.tool(side_effect=True)
def compensate_order(order_id: str, amount: float, idempotency_key: str = "") -> dict:
    """Pay compensation for an order."""
    return shop.pay(order_id, amount, idempotency_key)


TOOLS = {"query_order": query_order, "compensate_order": compensate_order}
_TEXT = {"type": "string"}
SCHEMAS = {
    "query_order": {"type": "object", "properties": {"order_id": _TEXT}},
    "compensate_order": {
        "type": "object",
        "properties": {"order_id": _TEXT, "amount": {"type": "number"}, "idempotency_key": _TEXT},
    },
}


def call(name: str, arguments: dict[str, Any]) -> str:
    try:
        return json.dumps(TOOLS[name](**arguments))
    except shop.PayoutRefusedError as refusal:
        return json.dumps({"error": str(refusal)})
