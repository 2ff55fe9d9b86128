"""LangGraph agents whose nodes act, and whose models ask for tools that the framework answers."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import world
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

model = ChatOpenAI(model="gpt-4.1")


class Summary(BaseModel):
    text: str


@tool
def query_order(order_id: str) -> str:
    """Look an order up."""
    world.from_c()
    return "late"


def mail(state):
    with Path("outbox.txt").open("a") as outbox:
        outbox.write("sent\n")
    with closing(sqlite3.connect("threads.db")) as database:
        database.executescript("create table if not exists sent(n); insert into sent values (1)")
    return {}


def answer(state):
    return {"messages": [model.invoke(state["messages"][-1:])]}


graph = StateGraph(MessagesState).add_sequence([answer, mail]).add_edge(START, "answer")
saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False))
mailer = graph.compile(checkpointer=saver)
looker = create_agent(model, [query_order], response_format=ToolStrategy(Summary))


def mails(message):
    thread = {"configurable": {"thread_id": "customer-1"}}
    return mailer.invoke({"messages": [("user", message)]}, thread)["messages"][-1].content


def looks(message):
    return looker.invoke({"messages": [("user", message)]})["structured_response"].text


def extracts(message):
    return model.with_structured_output(Summary, method="function_calling").invoke(message).text


def bypasses(message):
    call = model.bind_tools([query_order]).invoke(message).tool_calls[0]
    return query_order.func(**call["args"])


def handle(message):
    return globals()[message](message)


if __name__ == "__main__":
    import tracing
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
    for what in ("mails", "looks", "extracts", "bypasses"):
        with tracing.ticket(f"{os.environ['PREFIX']}-{what}"):
            handle(what)
