"""What the example agents' tools do. Each says so when it runs, which a replay never makes it."""

from typing import Any

PROMPT = "You are a refund agent. Look the orders up, then compensate the one that was late."


class PayoutRefusedError(Exception):
    pass


def find_order(order_id: str) -> dict[str, Any]:
    print(f"SHOP: looking up {order_id}")
    return {"order_id": order_id, "days_late": 5 if order_id == "A-1001" else 0, "coupon": None}


def pay(order_id: str, amount: float, idempotency_key: str) -> dict[str, Any]:
    print(f"SHOP: paying {amount} for {order_id}")
    if not idempotency_key:
        raise PayoutRefusedError("IDEMPOTENCY_KEY_REQUIRED: the request has no idempotency key")
    return {"paid": amount, "reference": "CMP-7781"}
