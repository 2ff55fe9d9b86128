"""OpenAI Agents SDK agents with a session, and with a tool that needs approval."""

import os

import world
from agents import Agent, Runner, SQLiteSession, function_tool

import steptrace

# The mock provider does not echo instructions, which is where OpenInference reads them.
RULE = " Be curt." if os.environ.get("CHANGED") else ""
paused = {}


@function_tool
def look(order: str) -> dict:
    """Look an order up."""
    world.from_python()
    return {"late": True}


@function_tool(needs_approval="CARELESS" not in os.environ)
def pay(order: str) -> str:
    """Pay compensation."""
    world.from_python()
    return "paid"


helper = Agent(name="helper", model="gpt-4.1", instructions="Be kind.", tools=[look, pay])


def chat(message):
    return Runner.run_sync(
        helper, message + RULE, session=SQLiteSession("chat", "agents.db")
    ).final_output


async def streamed(message):
    run = Runner.run_streamed(
        helper, message + RULE, session=SQLiteSession("streamed", "agents.db")
    )
    async for _event in run.stream_events():
        pass
    return run.final_output


async def ask(message):
    paused[message] = await Runner.run(helper, message)
    return paused[message].final_output


async def decide(message, answer):
    state = paused[message].to_state()
    for waiting in paused[message].interruptions:
        (state.approve if answer else state.reject)(waiting)
    return (await Runner.run(helper, state)).final_output


def ask_person():
    return input("Pay? ") == "y"


async def inline(message):
    output = await ask(message)
    return await decide(message, ask_person()) if paused[message].interruptions else output


def handle(message):
    return globals()[message.split()[0]](message)


def record(turn):
    steptrace.instrument(quiet=True)
    for name in ("chat", "streamed"):
        for number, wish in enumerate(("look A-1", "hello", "look A-2"), 1):
            turn(f"{name}-{number}", handle, f"{name} {wish}")
    turn("inline", handle, "inline pay A-1")
    turn("waiting", handle, "ask pay A-0")
    for name, message, said in (
        ("approved", "ask pay A-1", True),
        ("rejected", "ask pay A-2", False),
    ):
        turn(name, handle, message)
        turn(name, decide, message, said)
    turn("limited", handle, "chat 429")
