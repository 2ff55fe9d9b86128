"""pydantic-ai agents with a stored history, and with a tool that needs approval."""

import os
from pathlib import Path

import world
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessagesTypeAdapter,
    RunContext,
)

RULE = "Be curt." if os.environ.get("CHANGED") else "Be kind."
helper = Agent("openai:gpt-4.1", instructions=RULE, output_type=[str, DeferredToolRequests])
prompted = Agent("openai-chat:gpt-4.1", system_prompt=RULE, instructions="Be brief.")
histories = {}


@helper.tool_plain
@prompted.tool_plain
def look(order: str) -> dict:
    """Look an order up."""
    world.from_python()
    return {"late": True}


@helper.tool_plain(requires_approval="CARELESS" not in os.environ)
def pay(order: str) -> str:
    """Pay compensation."""
    world.from_python()
    return "paid"


@helper.tool
def refund(ctx: RunContext, order: str) -> str:
    """Refund an order, if a person agrees."""
    if not ctx.tool_call_approved:
        raise ApprovalRequired
    world.from_python()
    return "refunded"


def chat(message):
    result = helper.run_sync(message, message_history=histories.get("customer"))
    histories["customer"] = result.all_messages()
    return result.output


async def stored(message):
    file = Path("history.json")
    history = ModelMessagesTypeAdapter.validate_json(file.read_bytes()) if file.exists() else []
    async with prompted.run_stream(message, message_history=history) as result:
        output = await result.get_output()
    file.write_bytes(result.all_messages_json())
    return output


def ask(message):
    histories[message] = helper.run_sync(message)
    return histories[message].output


def decide(message, answer):
    paused = histories[message]
    answers = {call.tool_call_id: answer for call in paused.output.approvals}
    return helper.run_sync(
        message_history=paused.all_messages(),
        deferred_tool_results=DeferredToolResults(approvals=answers),
    ).output


async def streaming(message):
    async with helper.run_stream(message) as run:
        output = await run.get_output()
    return output, run.all_messages()


async def approve_streaming(message):
    output, messages = await streaming(message)
    answers = DeferredToolResults(approvals={call.tool_call_id: True for call in output.approvals})
    await helper.run(message_history=messages, deferred_tool_results=answers)


def inline(message):
    output = ask(message)
    return decide(message, True) if isinstance(output, DeferredToolRequests) else output


def handle(message):
    return globals()[message.split()[0]](message)


def record(turn):
    Agent.instrument_all()
    for name in ("chat", "stored"):
        for number, wish in enumerate(("look A-1", "hello", "look A-2"), 1):
            turn(f"{name}-{number}", handle, f"{name} {wish}")
    turn("streaming", approve_streaming, "streaming pay A-1")
    turn("inline", handle, "inline pay A-1")
    turn("waiting", handle, "ask pay A-0")
    turn("tool-waiting", handle, "ask refund A-0")
    for name, message, said in (
        ("approved", "ask pay A-1", True),
        ("rejected", "ask pay A-2", False),
        ("tool", "ask refund A-1", True),
    ):
        turn(name, handle, message)
        turn(name, decide, message, said)
    turn("limited", handle, "chat 429")
