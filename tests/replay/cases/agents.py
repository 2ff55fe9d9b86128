"""Agents and checks that the tests' cases name."""

import asyncio
import os
from decimal import Decimal

import steptrace
from steptrace.policy import Approval, PolicyDenied, enforce


class BankError(LookupError):
    def __init__(self, code, retry_after):
        super().__init__(f"the bank said {code}")
        self.code, self.retry_after = code, retry_after


@steptrace.tool
def weather(city, units="C"):
    raise AssertionError("a tool's body ran")


@steptrace.model
def think(question):
    return "from the agent's own model"


@steptrace.observe
def reply():
    return "from the real user"


def scripted(script):
    """Takes each action of its input in turn, and answers with all that it got."""
    got = []
    actions = {"think": lambda: think("?"), "reply": reply, "exit": lambda: os._exit(3)}
    actions |= {"raise": lambda: 1 / 0}
    for action in script:
        try:
            got.append(actions[action]() if action in actions else weather(action))
        except (TimeoutError, BankError) as error:
            got.append(f"{type(error).__name__} {getattr(error, 'code', '')}".strip())
    return got


def thinks_aloud(question):
    think(question)


def crashes_late(_):
    with steptrace.task() as task:
        with task.step() as step:
            step.state_after = "HANDED_OVER"
        raise KeyError("reply")


def endless(_):
    while True:
        weather("Paris")


def flaky(counter):
    """Calls its tool in every other run."""
    with open(counter, "a") as runs:  # noqa: PTH123
        runs.write("x")
        return weather("Paris") if runs.tell() % 2 else None


@steptrace.tool
async def balance(account) -> Decimal:
    if account == "closed":
        raise BankError("CLOSED", 30)
    return Decimal("10.10") if account == "a" else Decimal("0.20")


async def banker(request):
    async with steptrace.task(input=request) as task:
        total = sum(await asyncio.gather(balance("a"), balance("b")), request["start"])
        try:
            await balance("closed")
        except LookupError as error:
            task.finish(output=f"{total!r} {error} {error.retry_after}")


def mentions_sun(task):
    assert "sun" in task["output"], "no sun in it"


def broken_check(task):
    return task["no such key"]


def forecaster(question):
    from pydantic_ai import Agent

    agent = Agent("openai-chat:gpt-4.1")

    @agent.tool_plain
    def forecast(city: str) -> str:
        raise AssertionError("a tool's body ran")

    return agent.run_sync(question).output


@steptrace.tool(side_effect=True)
def wire(amount):
    return "sent"


def gated(policy):
    answers = [False, True]

    @steptrace.observe
    def approve(request) -> Approval:
        assert "NOBODY_IS_THERE" not in os.environ
        return Approval(answers.pop(0), by="duty")

    got = []
    with enforce(policy, approve=approve), steptrace.task(input=policy) as task:
        for _ in range(3):
            try:
                got.append(wire(900))
            except PolicyDenied as denied:
                got.append(denied.rule)
        task.finish(output=got)
