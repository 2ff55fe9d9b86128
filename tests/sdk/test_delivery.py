import json
import os
import subprocess
import sys

import pytest

from steptrace import encoding, guard
from steptrace.delivery import Delivery
from steptrace.transport import HttpTransport


def event(step_id, **fields):
    return {"task_id": "T", "step_id": str(step_id), **fields}


@pytest.fixture
def delivery(endpoint):
    guard._warned.clear()
    delivery = Delivery(HttpTransport(endpoint.url), capacity=10)
    yield delivery
    delivery.close(0)


def test_a_batch_is_retried_until_it_is_taken(endpoint, delivery):
    endpoint.statuses += [503, 500]
    delivery.emit(event(1))
    assert delivery.flush(10)
    assert (endpoint.events, delivery.lost) == ([event(1)], 0)


def test_a_batch_that_is_too_large_is_split(endpoint, delivery):
    endpoint.statuses.append(413)
    delivery.emit(event(1)), delivery.emit(event(2))
    assert delivery.flush(10)
    assert endpoint.events == [event(1), event(2)]


def test_a_refusal_is_counted_and_explained(endpoint, delivery, caplog, monkeypatch):
    monkeypatch.setenv("STEPTRACE_TOKEN", "t0")
    endpoint.statuses.append(401)
    delivery.emit(event(1))
    assert not delivery.flush(10)
    assert (delivery.lost, endpoint.headers[0]["Authorization"]) == (1, "Bearer t0")
    assert "STEPTRACE_TOKEN" in caplog.text


def test_a_stalled_collector_blocks_nothing_and_the_overflow_is_counted(endpoint, delivery):
    endpoint.open.clear()
    for number in range(100):
        delivery.emit(event(number))
    assert not delivery.flush(0.05)
    endpoint.open.set()
    assert delivery.flush(10)
    assert delivery.lost >= 80
    assert len(endpoint.events) + delivery.lost == 100


def test_the_events_of_a_step_travel_as_one():
    parts = [event(1, input=1, attributes={"a": 1}), event(2), event(1, attributes={"b": 2})]
    assert encoding.coalesce(parts) == [event(1, input=1, attributes={"a": 1, "b": 2}), event(2)]


def test_an_oversized_field_is_cut_and_the_step_kept(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_EVENT_BYTES", 20_000)
    sent = json.loads(encoding.encode(event(1, tool_result="单" * 10_000, input_tokens=5)))
    assert (sent["truncated"], sent["input_tokens"]) == ({"tool_result": 30_002}, 5)


def run_agent(code, **environment):
    inherited = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    command = [sys.executable, "-c", f"import os, sys, steptrace\n{code}"]
    return subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, check=True, timeout=30
    )


def test_steps_are_sent_at_exit_and_loopback_skips_the_proxy(endpoint):
    # The proxy is the same server, which would then be sent its password.
    proxy = f"http://user:pass@localhost:{endpoint.server_port}"
    run_agent("with steptrace.task('T'): pass", STEPTRACE_URL=endpoint.url, http_proxy=proxy)
    assert endpoint.events[-1]["terminal"] == "completed"
    assert "Proxy-Authorization" not in endpoint.headers[0]


def test_a_process_that_dies_in_a_side_effect_has_announced_it(endpoint):
    code = """
import time
steptrace.delivery._INTERVAL_S = 60
@steptrace.tool(side_effect=True)
def pay():
    while not steptrace.runtime.active.delivery._settled:
        time.sleep(0.01)
    os._exit(0)
with steptrace.task("T"): pay()
"""
    run_agent(code, STEPTRACE_URL=endpoint.url)
    assert endpoint.events[-1]["tool_name"] == "pay"
    assert "tool_result" not in endpoint.events[-1]


def test_exit_does_not_wait_for_a_collector_that_never_answers(endpoint):
    endpoint.open.clear()
    done = run_agent("with steptrace.task('T'): pass", STEPTRACE_URL=endpoint.url)
    assert "2 events never reached the collector" in done.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork_each_event_arrives_once(endpoint):
    code = """
with steptrace.task("parent"): pass
if os.fork() == 0:
    with steptrace.task("child"): pass
    os._exit(0 if steptrace.flush() else 1)
assert os.wait()[1] == 0
"""
    run_agent(code, STEPTRACE_URL=endpoint.url)
    assert sorted(e["task_id"] for e in endpoint.events if "terminal" in e) == ["child", "parent"]
