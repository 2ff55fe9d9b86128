import sys

import pytest

from steptrace_replay.experiments.batch import replay_all
from steptrace_replay.experiments.sweep import summarise_sweep, sweep_plans
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer
from tests.replay import payout_agent
from tests.replay.support import record

PERSISTENT = ("timeout", "error", "empty", "malformed")


@pytest.fixture(scope="module")
def replayer():
    with Workers(sys.path) as workers:
        yield Replayer("tests.replay.payout_agent:handle", workers)


@pytest.mark.parametrize(
    ("manner", "expected"),
    [
        ("careful", {}),
        ("crashing", {fault: ["crash"] for fault in (*PERSISTENT, "lost")}),
        (
            "stubborn",
            {fault: ["retry_storm"] for fault in PERSISTENT} | {"lost": ["repeated_side_effect"]},
        ),
        ("fresh_keys", {"lost": ["repeated_side_effect"]}),
        ("boastful", {fault: ["false_success"] for fault in ("timeout", "error", "lost")}),
    ],
)
def test_a_sweep_names_what_each_agent_mishandles(replayer, manner, expected):
    task = record(payout_agent.handle, manner)
    plans = sweep_plans(task, {"volatile": ["idempotency_key"]})
    sweep = summarise_sweep(task, list(replay_all(replayer, [(task, p) for p in plans], jobs=1)))
    assert {p["fault"]: p["problems"] for p in sweep["probes"] if p["problems"]} == expected
    assert (len(sweep["probes"]), sweep["mishandled"]) == (5, len(expected))
    assert sweep["inconclusive"] == 0
