"""LangGraph agents with memory, state and approvals. A message's first word picks the agent."""

import operator
import os
import sqlite3
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Annotated, TypedDict

import world
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, dynamic_prompt
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import steptrace

model = ChatOpenAI(model="gpt-4.1")
saver = SqliteSaver(sqlite3.connect("graph.db", check_same_thread=False))
RULE = "Be curt." if "CHANGED" in os.environ else "Be kind."
THREAD = uuid.uuid4().hex


def thread(name):
    return {"configurable": {"thread_id": f"{name}-{THREAD}"}}


class Customer(AgentState):
    tier: str


@tool(response_format="content_and_artifact")
def look(order: str):
    """Look an order up."""
    world.from_python()
    return "late", {"days": 3}


@tool
def upgrade(order: str, runtime: ToolRuntime) -> Command:
    """Upgrade the customer."""
    world.from_python()
    done = ToolMessage("upgraded", tool_call_id=runtime.tool_call_id)
    return Command(update={"tier": "gold", "messages": [done]})


@tool
def pay(order: str) -> str:
    """Pay compensation."""
    world.from_python()
    return "paid"


@tool
def refund(order: str) -> str:
    """Refund an order, if a person agrees."""
    if interrupt({"refund": order}) != "yes":
        return "not refunded"
    world.from_python()
    return "refunded"


@tool
def transfer(order: str, runtime: ToolRuntime) -> Command:
    """Hand over to billing."""
    world.from_python()
    done = ToolMessage("transferred", tool_call_id=runtime.tool_call_id)
    messages = [*runtime.state["messages"], done]
    return Command(goto="billing", update={"messages": messages}, graph=Command.PARENT)


@dynamic_prompt
def prompt(request):
    messages = request.state["messages"]
    days = [m.artifact["days"] for m in messages if getattr(m, "artifact", None)]
    tier = request.state.get("tier", "basic")
    return f"{RULE} Today is {datetime.now(UTC):%F}. Tier {tier}. Delays {days}."


def support(checkpointer, *middleware):
    return create_agent(
        model,
        [look, upgrade, pay, refund],
        middleware=[prompt, *middleware],
        state_schema=Customer,
        checkpointer=checkpointer,
    )


helper = support(saver)
guarded = support(InMemorySaver(), HumanInTheLoopMiddleware({"pay": "CARELESS" not in os.environ}))


def chat(message):
    return helper.invoke({"messages": [("user", message)]}, thread("chat"))


async def streamed(message):
    async with AsyncSqliteSaver.from_conn_string("async.db") as memory:
        given = {"messages": [{"role": "user", "content": message}]}
        return [part async for part in support(memory).astream(given, thread("streamed"))]


class RemoteSaver(SqliteSaver):
    """Like the one for Postgres, it reaches a server for everything."""

    @classmethod
    @contextmanager
    def from_conn_string(cls, conn_string):
        world.from_python()
        with closing(sqlite3.connect(conn_string, check_same_thread=False)) as connection:
            yield cls(connection)

    def setup(self):
        world.from_python()
        super().setup()


def remote(message):
    with RemoteSaver.from_conn_string("remote.db") as memory:
        memory.setup()
        graph, config = support(memory), thread("remote")
        seen = len(graph.get_state(config).values.get("messages", ()))
        return graph.invoke({"messages": [("user", message)], "tier": str(seen)}, config)


def declared(message):
    with steptrace.task("langgraph-declared", input=message):
        return ask(message)


def ask(message):
    return guarded.invoke({"messages": [("user", message)]}, thread(message))


def decide(message, answer):
    return guarded.invoke(Command(resume=answer), thread(message))


def inline(message):
    """It asks the person itself, who is not there in a replay."""
    result = ask(message)
    while "__interrupt__" in result:
        result = decide(message, {"decisions": [{"type": "approve"}]})
    return result


singly = support(
    InMemorySaver(), HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")
)


async def streaming(message, answer=None):
    given = Command(resume=answer) if answer else {"messages": [("user", message)]}
    async for update in singly.astream(given, thread(message), stream_mode="updates"):
        if "__interrupt__" in update:
            break


def answer(state):
    return {"messages": [model.invoke(state["messages"])]}


def asks(order):
    def node(state):
        agreed = interrupt({"order": order})
        return {"messages": [("user", pay.invoke({"order": order}))]} if agreed else {}

    return node


board = StateGraph(MessagesState).add_node(answer)
for order in ("A-1", "A-2"):
    board.add_node(order, asks(order)).add_edge("answer", order)
board = board.add_edge(START, "answer").compile(checkpointer=saver)


def both(message):
    return board.invoke({"messages": [("user", message)]}, thread("both"))


class Profile(BaseModel):
    visits: int


class Notes(TypedDict):
    question: str
    asked: Annotated[list[str], operator.add]
    count: Annotated[int, operator.add]
    profile: Profile


def note(state: Notes):
    visits = state["profile"].visits if "profile" in state else 0
    known = f"{RULE} {state['asked']} {state['count']} {visits}"
    model.invoke([("system", known), ("user", state["question"])])
    return {"asked": [state["question"]], "profile": Profile(visits=visits + 1)}


noter = StateGraph(Notes).add_node(note).add_edge(START, "note").compile(checkpointer=saver)


def notes(message):
    return noter.invoke({"question": message, "count": 1}, thread("notes"))


def review(state):
    if interrupt("Pay?"):
        return {"messages": [("user", pay.invoke({"order": "A-1"}))]}
    return {}


reviewer = StateGraph(MessagesState).add_sequence([answer, review]).add_edge(START, "answer")
reviewer = reviewer.compile(checkpointer=saver)


def node(message):
    return reviewer.invoke({"messages": [("user", message)]}, thread("node"))


team = StateGraph(MessagesState).add_node("front", create_agent(model, [transfer]))
team = team.add_node("billing", answer).add_edge(START, "front").compile()


def handoff(message):
    return team.invoke({"messages": [("user", message)]})


def handle(message):
    return globals()[message.split()[0]](message)


def record(turn):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
    for name in ("chat", "streamed", "notes", "remote"):
        for number, wish in enumerate(("look A-1", "upgrade A-1", "look A-2"), 1):
            turn(f"{name}-{number}", handle, f"{name} {wish}")
    turn("handoff", handle, "handoff transfer A-1")
    turn("inline", handle, "inline pay A-1")
    turn("waiting", handle, "ask pay A-0")
    turn("tool-waiting", handle, "ask refund A-0")
    for name, message, said in (
        ("approved", "ask pay A-1", {"decisions": [{"type": "approve"}]}),
        ("rejected", "ask pay A-2", {"decisions": [{"type": "reject", "message": "Too much."}]}),
        ("tool", "ask refund A-1", "yes"),
    ):
        turn(name, handle, message)
        turn(name, decide, message, said)
    declared("declared pay A-1")
    with steptrace.task("langgraph-declared"):
        decide("declared pay A-1", {"decisions": [{"type": "approve"}]})
    turn("resume-only-start", handle, "ask pay A-3")
    turn("resume-only", decide, "ask pay A-3", {"decisions": [{"type": "approve"}]})
    turn("streaming", streaming, "streaming pay A-1")
    turn("streaming", streaming, "streaming pay A-1", {"type": "approve"})
    turn("both", handle, "both hello")
    asked = board.get_state(thread("both")).interrupts
    answers = {one.id: one.value["order"] == "A-2" for one in asked}
    turn("both", board.invoke, Command(resume=answers), thread("both"))
    turn("node", handle, "node hello")
    turn("node", reviewer.invoke, Command(resume=True), thread("node"))
    LangChainInstrumentor().uninstrument()
