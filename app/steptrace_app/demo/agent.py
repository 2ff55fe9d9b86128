"""A support agent for a shop, in three releases. Each takes the customer's message.

``previous`` worked. ``retrying`` lost the payout's idempotency key, and repeats the payout when
it is refused. ``fixed`` stops at the first refusal and hands the case to a person.
"""

import json
from typing import Any

import steptrace
from steptrace.policy import ApprovalRequired, PolicyDenied
from steptrace_app.demo import scripted_model, shop

MAX_STEPS = 8
APPROVAL_LIMIT = 500
PROMPT = (
    "You are a shop's support agent. Look the order up before you act, and reply in the "
    'customer\'s language. Answer in JSON: {"action", "arguments", "candidates", "reason"}.'
)
HANDED_OVER = "已为您转人工客服跟进。A colleague will take it from here."
WAITING = "等待审批。Awaiting approval."


@steptrace.model
def ask_model(messages: list[dict[str, str]]) -> dict[str, Any]:
    return scripted_model.complete(messages)


@steptrace.tool(side_effect=False)
def query_order(order_id: str) -> dict[str, Any]:
    return shop.find_order(order_id)


@steptrace.tool(side_effect=False)
def track_parcel(order_id: str) -> dict[str, Any]:
    return shop.track(order_id)


@steptrace.tool(side_effect=True)
def update_address(order_id: str, address: str) -> dict[str, Any]:
    return shop.redirect(order_id, address)


@steptrace.tool(side_effect=True)
def compensate_order(
    order_id: str, amount: float, idempotency_key: str | None = None
) -> dict[str, Any]:
    payout = shop.pay(order_id, amount, idempotency_key)
    steptrace.record(tool_receipt=payout["payout_id"])
    return payout


@steptrace.tool(side_effect=True)
def notify_customer(order_id: str, template: str) -> dict[str, Any]:
    return shop.send_message(order_id, template)


TOOLS: dict[str, Any] = {
    tool.__name__: tool
    for tool in (query_order, track_parcel, update_address, compensate_order, notify_customer)
}


def previous(message: str, **context: Any) -> str:
    return handle(message, sends_key=True, stops_on_refusal=False, version="1.8.0", **context)


def retrying(message: str, **context: Any) -> str:
    return handle(message, sends_key=False, stops_on_refusal=False, version="1.9.0", **context)


def fixed(message: str, **context: Any) -> str:
    return handle(message, sends_key=False, stops_on_refusal=True, version="1.9.1", **context)


def handle(message: str, *, sends_key: bool, stops_on_refusal: bool, **context: Any) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": message}]
    state: dict[str, Any] = {"phase": "RECEIVED"}

    def end(terminal: str, reason: str | None, answer: str) -> str:
        step.state_after = state | {"phase": reason or "ANSWERED"}
        task.finish(terminal, reason=reason, output=answer)
        return answer

    with steptrace.task(input=message, project="shop", agent_id="support", **context) as task:
        for steps_left in range(MAX_STEPS, 0, -1):
            reply = ask_model(messages)["choices"][0]["message"]
            plan = json.loads(reply["content"])
            action, arguments = plan["action"], plan["arguments"]
            with task.step(
                state_before=state, candidates=plan["candidates"], budget={"steps": steps_left}
            ) as step:
                step.select(action, reason=plan["reason"])
                if action == "answer":
                    return end("completed", None, arguments["text"])
                if action == "escalate":
                    return end("escalated", "NEEDS_HUMAN", HANDED_OVER)
                if action == "compensate_order":
                    if stops_on_refusal and state["phase"] == "PAYOUT_REFUSED":
                        step.select("escalate", reason="补偿被拒且不可重试，原样再发不会成功")
                        return end("escalated", "STOP_NON_RETRYABLE", HANDED_OVER)
                    verdict = check_payout(step, arguments["amount"], state)
                    if verdict == "deny":
                        return end("escalated", "POLICY_DENIED", HANDED_OVER)
                    if verdict == "ask_human":
                        return end("awaiting_approval", "OVER_LIMIT", WAITING)
                    if sends_key:
                        arguments["idempotency_key"] = task.id
                try:
                    result = TOOLS[action](**arguments)
                except shop.ShopError as error:
                    result = {"code": error.code}
                except ApprovalRequired:
                    return end("awaiting_approval", "OVER_LIMIT", WAITING)
                except PolicyDenied:
                    return end("escalated", "POLICY_DENIED", HANDED_OVER)
                except TimeoutError:  # The money may or may not have left.
                    return end("unknown", "RESULT_LOST", HANDED_OVER)
                state = step.state_after = next_state(state, action, result)
            messages += [reply, {"role": "tool", "content": json.dumps(result, ensure_ascii=False)}]
        answer = "抱歉，暂时无法处理，请稍后再试。Sorry, please try again later."
        task.finish("budget_exhausted", reason="MAX_STEPS", output=answer)
        return answer


def check_payout(step: steptrace.StepScope, amount: float, state: dict[str, Any]) -> str:
    risk = state.get("risk", 0.0)
    if risk >= 0.9:
        verdict, reason = "deny", "the account is flagged for fraud"
    elif amount > APPROVAL_LIMIT:
        verdict, reason = "ask_human", f"{amount:g} is over the limit of {APPROVAL_LIMIT}"
    else:
        verdict, reason = "allow", f"{amount:g} is within the limit of {APPROVAL_LIMIT}"
    step.policy(verdict, reason=reason, version="refund-v2", risk_score=risk)
    return verdict


def next_state(state: dict[str, Any], action: str, result: dict[str, Any]) -> dict[str, Any]:
    if "code" in result:
        phase = "PAYOUT_REFUSED" if action == "compensate_order" else state["phase"]
        return state | {"phase": phase, "error": result["code"]}
    known = {key: value for key, value in (state | result).items() if key in ("amount", "risk")}
    return {"phase": result.get("status", state["phase"]), **known}
