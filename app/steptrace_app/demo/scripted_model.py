"""A stand-in for an LLM: rules choose the next action, in the shape of a chat completion.

Like many real models, it answers a refused payout by trying the same payout again.
"""

import json
import re
from typing import Any

from steptrace_app.demo import shop

_TOOL_SCHEMA_TOKENS = 1180
_CACHE_BLOCK_TOKENS = 128
_ORDER_ID = re.compile(r"[A-Z]-\d+")
_ADDRESS = re.compile(r"(?:改成|改到| to )\s*(.+)")
_CHINESE = re.compile("[\u4e00-\u9fff]")

# Each situation's action, the others considered, and the reason in Chinese and in English.
_PLANS = {
    "look": ("query_order", ["answer"], "先查订单的当前状态", "Look the order up first"),
    "busy": ("query_order", ["escalate"], "订单服务繁忙，再查一次", "The service was busy; retry"),
    "pay": (
        "compensate_order",
        ["answer", "escalate"],
        "原路退款失败，按订单金额补偿",
        "The refund failed, so pay the order's amount",
    ),
    "repay": (
        "compensate_order",
        ["query_order", "escalate"],
        "补偿没有成功，可能是临时故障，再试一次",
        "The payout did not go through, perhaps a glitch; try again",
    ),
    "notify": ("notify_customer", ["answer"], "补偿已发出，通知用户", "Paid; tell the customer"),
    "track": ("track_parcel", ["answer"], "需要最新的物流信息", "Ask the carrier where it is"),
    "move": ("update_address", ["escalate"], "用户给出了新地址", "The customer gave a new address"),
    "stuck": ("escalate", ["answer"], "我无法处理，转人工", "I can't resolve this myself"),
    "done": ("answer", ["escalate"], "信息已足够，回复用户", "I know enough to reply"),
}
_ANSWERS = {
    None: ("签收后 7 天内可无理由退货。", "You can return anything within 7 days of delivery."),
    "NOTIFIED": ("补偿已发放，请留意到账通知。", "We have paid you back; a receipt is on its way."),
    "REFUNDED": ("退款已原路退回，请查看账单。", "The refund has been sent to your account."),
    "IN_TRANSIT": ("包裹运输中，很快送达。", "Your parcel is on its way."),
    "ADDRESS_CHANGED": ("收货地址已修改。", "Your address has been changed."),
}


def complete(messages: list[dict[str, str]]) -> dict[str, Any]:
    shop.scene.spend(900)
    if shop.scene.trouble == "model_down" and len(messages) > 2:
        raise ConnectionError("the model provider closed the connection")
    content = json.dumps(_plan(messages), ensure_ascii=False)
    prompt = _TOOL_SCHEMA_TOKENS + sum(_tokens(message["content"]) for message in messages)
    seen = prompt - sum(_tokens(message["content"]) for message in messages[-2:])
    cached = seen - seen % _CACHE_BLOCK_TOKENS if len(messages) > 2 else 0
    return {
        "model": shop.scene.model,
        "choices": [{"message": {"role": "assistant", "content": content}}],
        "usage": {
            "prompt_tokens": prompt,
            "completion_tokens": _tokens(content),
            "prompt_tokens_details": {"cached_tokens": cached},
        },
    }


def _tokens(text: str) -> int:
    return 4 + len(text.encode()) // 3


def _plan(messages: list[dict[str, str]]) -> dict[str, Any]:
    request = messages[1]["content"]
    language = 0 if _CHINESE.search(request) else 1
    results = [json.loads(message["content"]) for message in messages[3::2]]
    last_action = json.loads(messages[-2]["content"])["action"] if results else None
    result = results[-1] if results else {}
    order, address = _ORDER_ID.search(request), _ADDRESS.search(request)
    situation = _situation(last_action, result, bool(address)) if order else "done"
    action, others, *reasons = _PLANS[situation]
    arguments: dict[str, Any] = {"order_id": order[0]} if order else {}
    if action == "compensate_order":
        arguments["amount"] = next(seen["amount"] for seen in results if "amount" in seen)
        if shop.scene.trouble == "misread":
            arguments["amount"] = round(arguments["amount"] * 10, 1)
    elif action == "notify_customer":
        arguments["template"] = "compensated"
    elif action == "update_address" and address:
        arguments["address"] = address[1]
    elif action == "answer":
        arguments = {"text": _ANSWERS[result.get("status")][language]}
    return {
        "action": action,
        "arguments": arguments,
        "candidates": [action, *others],
        "reason": reasons[language],
    }


def _situation(last_action: str | None, result: dict[str, Any], moving: bool) -> str:
    status = result.get("status")
    if last_action is None:
        return "look"
    if last_action == "compensate_order":
        return "repay" if "code" in result else "notify"
    if "code" in result:
        return "busy" if result["code"] == "SERVICE_UNAVAILABLE" else "stuck"
    if status == "REFUND_FAILED" and "amount" in result:
        return "pay"
    if status in ("PAID", "SHIPPED", "CARRIER_PENDING"):
        return "move" if moving else "track"
    return "done" if status is not None and status in _ANSWERS else "stuck"
