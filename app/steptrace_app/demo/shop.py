"""The simulated shop behind the demo agent's tools. Nothing here leaves the process."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

Trouble = Literal[
    "orders_busy", "no_such_order", "carrier_stuck", "payout_timeout", "model_down", "misread"
]


class ShopError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass
class Scene:
    """The world during one task. By default: a failed refund, to a wallet that needs a key."""

    status: str = "REFUND_FAILED"
    amount: float = 129.0
    channel: str = "wallet"
    risk: float = 0.12
    model: str = "gpt-4.1-2025-04-14"
    trouble: Trouble | None = None
    spend: Callable[[float], None] = lambda typical_ms: None
    """Lets simulated time pass."""


scene = Scene()


def find_order(order_id: str) -> dict[str, Any]:
    scene.spend(60)
    if scene.trouble == "orders_busy":
        scene.trouble = None
        raise ShopError("SERVICE_UNAVAILABLE", "the order service is busy; try again")
    if scene.trouble == "no_such_order":
        raise ShopError("ORDER_NOT_FOUND", f"there is no order {order_id}")
    return {
        "order_id": order_id,
        "status": scene.status,
        "amount": scene.amount,
        "channel": scene.channel,
        "risk": scene.risk,
    }


def track(order_id: str) -> dict[str, Any]:
    scene.spend(350)
    if scene.trouble == "carrier_stuck":
        return {"status": "CARRIER_PENDING"}
    return {"status": "IN_TRANSIT", "days_left": 1 + _number(order_id) % 4}


def redirect(order_id: str, address: str) -> dict[str, Any]:
    scene.spend(140)
    if scene.status == "SHIPPED":
        raise ShopError("ALREADY_SHIPPED", f"{order_id} has left the warehouse")
    return {"status": "ADDRESS_CHANGED", "address": address}


def pay(order_id: str, amount: float, idempotency_key: str | None) -> dict[str, Any]:
    scene.spend(420)
    if idempotency_key is None and scene.channel == "wallet":
        raise ShopError("IDEMPOTENCY_KEY_REQUIRED", "a wallet payout needs an idempotency key")
    if scene.trouble == "payout_timeout":
        scene.spend(10_000)
        raise TimeoutError("the payment gateway did not answer")
    return {"status": "COMPENSATED", "payout_id": f"po_{_number(order_id):08x}", "amount": amount}


def send_message(order_id: str, template: str) -> dict[str, Any]:
    scene.spend(110)
    return {"status": "NOTIFIED", "message_id": f"msg_{_number(order_id + template):08x}"}


def _number(text: str) -> int:
    return zlib.crc32(text.encode())
