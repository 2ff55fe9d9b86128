import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum

import pytest
from pydantic import BaseModel

import steptrace
from steptrace.recording.values import snapshot
from tests.support import ROOT


@dataclass
class Line:
    sku: str
    price: Decimal


class Order(BaseModel):
    lines: list[Line]


class Colour(StrEnum):
    RED = "red"


class Client:
    def __init__(self):
        self.region, self.api_key, self._pool = "cn", "hunter2", object()


class Hostile:
    def __repr__(self):
        raise RuntimeError


CYCLE = [1]
CYCLE.append(CYCLE)
AWKWARD = [
    (Decimal("129.10"), "129.10"),
    (datetime(2026, 1, 2, tzinfo=UTC), "2026-01-02T00:00:00+00:00"),
    (b"\xff\x00", "/wA="),
    ({"pear", "fig", "plum", 3}, ["fig", "pear", "plum", 3]),
    (Order(lines=[Line("a", Decimal(2))]), {"lines": [{"sku": "a", "price": "2"}]}),
    (CYCLE, [1, "<cycle>"]),
    ({1: "a", (2, 3): "b"}, {"1": "a", "[2,3]": "b"}),
    ({1: "a", "1": "b"}, {"1": "a", "'1'": "b"}),
    (float("nan"), "NaN"),
    (2**80, 2**80),
    ("half \ud83d", "half \ud83d"),
    (Colour.RED, "red"),
    (Client(), {"region": "cn", "api_key": "<hidden>"}),
    (Hostile(), "<Hostile>"),
    (object(), "<object>"),
    (iter([1]), "<list_iterator>"),
    (lambda: 1, "<<lambda>>"),
]


@pytest.mark.parametrize(("value", "expected"), AWKWARD, ids=range(len(AWKWARD)))
def test_an_argument_that_json_cannot_hold(recorded, value, expected):
    with steptrace.task():
        assert steptrace.tool(lambda value: value)(value) is value
    (step,) = recorded.steps("tool")
    assert (step["tool_args"], step["tool_result"]) == ({"value": expected}, expected)


def test_hashes_are_the_same_in_every_process():
    code = (
        "from tests.sdk.test_values import *; from steptrace.hashing import args_hash;"
        "print(args_hash(snapshot([[value for value, _ in AWKWARD], threading.Lock()])))"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(printed) == 1


def test_a_lock_is_described_without_its_address():
    assert snapshot(threading.Lock()) == "<lock>"


def test_very_deep_and_very_long_values_still_encode():
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert "nested too deeply" in json.dumps(snapshot([deep, 10**5000]))
