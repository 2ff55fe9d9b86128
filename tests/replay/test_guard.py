"""The guard, against a loopback server and a file that the test sets up."""

import select
import socket
import sys

import pytest

import steptrace
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer
from tests.replay import guarded_agent
from tests.replay.support import record


@pytest.fixture(scope="module")
def replayer():
    with Workers(sys.path) as workers:
        yield Replayer("tests.replay.guarded_agent:handle", workers)


@pytest.fixture
def attempt(replayer, tmp_path, monkeypatch):
    """Replays a task that did nothing. Gives the result, and whether the world was reached."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def recorded(order):
        with steptrace.task(input=order) as task:
            task.finish(output=1)

    def attempt(what, **plan):
        order = {"do": what, "port": attempt.port, "file": str(tmp_path / "paid")}
        if what == "datagram":
            order["port"] = datagrams.getsockname()[1]
        result, _ = replayer.replay(record(recorded, order), plan)
        heard = select.select([listener, datagrams], [], [], 0)[0]
        return result, bool(heard) or (tmp_path / "paid").exists()

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.socket(type=socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind(("127.0.0.1", 0))
        attempt.port = listener.getsockname()[1]
        yield attempt


@pytest.mark.parametrize(
    "what", ["connect", "post", "connect_async", "datagram", "run", "shell", "fork", "spawn"]
)
def test_an_unmarked_tool_stops_the_replay_although_the_agent_swallows_errors(attempt, what):
    result, reached = attempt(what)
    assert not reached
    assert (result["first_divergence"]["type"], result["effect"]) == ("blocked", "inconclusive")
    assert f" in {what} (guarded_agent.py:" in result["first_divergence"]["message"]


def test_a_named_host_is_allowed_and_no_other_port(attempt):
    assert not attempt("connect", allow_hosts=[f"127.0.0.1:{attempt.port + 1}"])[1]
    result, reached = attempt("by_name", allow_hosts=[f"localhost:{attempt.port}"])
    assert (result["verdict"], reached) == ("identical", True)


def test_only_the_body_of_a_named_tool_gets_out(attempt):
    assert not attempt("connect", real_tools=["marked"])[1]
    result, reached = attempt("marked", real_tools=["marked"])
    assert reached
    assert "it ran for real" in result["first_divergence"]["message"]


def test_an_exporter_that_the_guard_cannot_see_gets_no_span(attempt, tmp_path):
    guarded_agent.export_a_span({"file": tmp_path / "in production"})
    assert (tmp_path / "in production").exists()
    assert not attempt("export_a_span")[1]


def test_a_background_thread_is_refused_and_noted(attempt):
    result, reached = attempt("in_background")
    assert (result["verdict"], reached) == ("identical", False)
    assert f"connect to 127.0.0.1:{attempt.port}" in result["notes"][0]


def test_a_client_may_describe_the_machine_and_no_run_sees_an_earlier_one(attempt):
    results = [attempt("describe_machine")[0] for _ in range(2)]
    assert [(r["verdict"], r["notes"]) for r in results] == [("identical", [])] * 2
