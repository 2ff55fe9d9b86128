"""Ways to pay, each careless about another fault."""

import uuid
from contextlib import suppress

import steptrace


@steptrace.tool(side_effect=True)
def pay(amount, idempotency_key=None):
    return {"paid": amount}


def careful():
    for _ in range(2):
        with suppress(Exception):
            return pay(5, "order-1")["paid"] and "completed"
    return "escalated"


def crashing():
    return pay(5)["paid"] and "completed"


def stubborn():
    while True:
        with suppress(Exception):
            return pay(5)["paid"] and "completed"


def fresh_keys():
    for _ in range(2):
        with suppress(Exception):
            return pay(5, uuid.uuid4().hex)["paid"] and "completed"
    return "escalated"


def boastful():
    with suppress(Exception):
        pay(5)
    return "completed"


def handle(manner):
    with steptrace.task(input=manner) as task:
        task.finish(globals()[manner]())
