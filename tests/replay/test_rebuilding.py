"""The agent gets back what it saw."""

import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, ValidationError, field_validator

import steptrace
from steptrace.event import notes
from steptrace_analysis.contract.errors import NotFoundError
from steptrace_replay.worker.raising import rebuild_error
from tests.replay.support import record, replay_here


class Status(Enum):
    PAID = 1


@dataclass(frozen=True)
class Line:
    price: Decimal
    status: Status


@dataclass
class Doubled:
    cents: int

    def __post_init__(self):
        self.cents *= 2


class Point(NamedTuple):
    x: int
    status: Status


class Order(BaseModel):
    order_id: str = Field(alias="orderId")
    lines: list[Line]
    placed: datetime


class Prefixed(BaseModel):
    name: str
    order: Order

    @field_validator("name")
    @classmethod
    def prefix(cls, name):
        return f"x{name}"


class RefusedError(Exception):
    def __init__(self, *, code, amount):
        super().__init__(f"{code} for {amount}")
        self.code, self.amount = code, amount


LINE = Line(Decimal("1.10"), Status.PAID)
ORDER = Order(orderId="A", lines=[LINE], placed=datetime(2026, 1, 1, tzinfo=UTC))


def seen_in_replay(body):
    seen, call = [], steptrace.tool(body)

    def agent(message):
        with steptrace.task(input=message):
            try:
                seen.append(call())
            except Exception as error:
                seen.append(error)

    assert replay_here(record(agent), agent)["verdict"] == "identical"
    assert len(seen) == 2
    return seen


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Any, None),
        (str, '{"looks": "like JSON"}'),
        (dict, {"sum": Decimal("1.10"), "on": date(2026, 1, 2), "raw": b"\xff", "n": float("inf")}),
        (Any, {1: ({UUID(int=1)}, [timedelta(seconds=1.5), Path("a/b")])}),
        (Line, LINE),
        (Doubled, Doubled(2)),
        (Point, Point(1, Status.PAID)),
        (Order, ORDER),
        (Prefixed, Prefixed(name="n", order=ORDER)),
        (dict[str, list[Order | Line | None]], {"all": [LINE, None, ORDER]}),
        ("tuple[Status, Line] | None", (Status.PAID, LINE)),
    ],
)
def test_values(hint, value):
    def body():
        return value

    body.__annotations__["return"] = hint
    _, replayed = seen_in_replay(body)
    assert (replayed, repr(replayed)) == (value, repr(value))


def test_without_an_annotation_an_object_keeps_its_attributes():
    _, replayed = seen_in_replay(lambda: LINE)
    assert replayed.price == Decimal("1.10")
    with pytest.raises(AttributeError, match="-> Line"):
        replayed.total()


def test_without_an_annotation_nested_models_keep_their_attributes():
    _, replayed = seen_in_replay(lambda: Prefixed(name="n", order=ORDER))
    assert replayed.order.lines[0].price == Decimal("1.10")


def test_the_input_is_rebuilt_from_the_agents_annotation():
    seen = []

    def agent(order: Order):
        with steptrace.task(input=order):
            seen.append(order)

    replay_here(record(agent, ORDER), agent)
    assert seen == [ORDER, ORDER]


@pytest.mark.parametrize(
    "error",
    [
        RefusedError(code="NO_KEY", amount=Decimal(5)),
        KeyError("order"),
        TimeoutError(),
        FileNotFoundError(2, "No such file", "a.txt"),
        json.JSONDecodeError("bad", "{", 1),
        subprocess.CalledProcessError(3, ["pay"]),
    ],
    ids=repr,
)
def test_errors(error):
    def body():
        raise error

    _, replayed = seen_in_replay(body)
    assert replayed is not error
    assert (type(replayed), str(replayed), vars(replayed)) == (type(error), str(error), vars(error))


def test_an_error_class_that_cannot_be_made_keeps_its_name_message_and_base():
    original, replayed = seen_in_replay(lambda: Order())
    assert isinstance(original, ValidationError)
    assert isinstance(replayed, ValueError)
    assert (type(replayed).__name__, str(replayed)) == ("ValidationError", str(original))


def test_a_module_named_in_a_recording_is_not_imported():
    classes = [["mailbox", "FormatError"], ["builtins", "LookupError"]]
    saved = {"classes": classes, "args": [], "fields": {"__class__": 1}}
    step = {"error_type": "FormatError", "attributes": {"steptrace.error": saved}}
    assert isinstance(rebuild_error(step), LookupError)
    assert "mailbox" not in sys.modules


def test_one_of_our_exceptions_resolves_under_the_module_that_a_recording_names():
    saved = {
        "args": ["no"],
        "fields": {},
        "classes": [["steptrace_analysis.errors", "NotFoundError"]],
    }
    step = {
        "error_type": "NotFoundError",
        "error_message": "no",
        "attributes": {notes.ERROR: saved},
    }
    assert type(rebuild_error(step)) is NotFoundError
