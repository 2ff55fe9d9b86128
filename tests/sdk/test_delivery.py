import json
import time

import pytest

from steptrace import guard
from steptrace.delivery import encoding
from steptrace.delivery.queue import Delivery
from steptrace.delivery.web import seconds_in


def event(step_id, **fields):
    return {"task_id": "T", "step_id": str(step_id), **fields}


@pytest.fixture
def delivery(endpoint):
    guard._warned.clear()
    delivery = Delivery(endpoint.url, memory_bytes=100_000)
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


@pytest.mark.parametrize("status", [401, 403, 404, 302])
def test_a_wrong_token_or_address_drops_nothing(endpoint, delivery, caplog, monkeypatch, status):
    monkeypatch.setenv("STEPTRACE_INGEST_TOKEN", "t0")
    endpoint.statuses += [status, status]
    delivery.emit(event(1))
    assert delivery.flush(10)
    assert (endpoint.events, endpoint.headers[0]["Authorization"]) == ([event(1)], "Bearer t0")
    [warning] = caplog.messages
    assert ("STEPTRACE_TOKEN" if status in (401, 403) else "STEPTRACE_URL") in warning


def test_an_event_that_is_refused_or_cannot_be_encoded_is_counted(endpoint, delivery):
    endpoint.statuses.append(400)
    delivery.emit(event(1))
    assert not delivery.flush(10)
    delivery.emit(event(2, input=object())), delivery.emit(event(3))
    assert not delivery.flush(10)
    assert (delivery.lost, endpoint.events) == (2, [event(3)])


def test_not_even_a_flush_comes_back_before_retry_after(endpoint, delivery):
    endpoint.statuses, endpoint.retry_after = [503], "1"
    start = time.monotonic()
    delivery.emit(event(1))
    while not delivery.flush(0.05):
        assert time.monotonic() - start < 20
    assert (time.monotonic() - start >= 1, len(endpoint.headers)) == (True, 2)
    assert seconds_in("Fri, 31 Dec 2100 23:59:59 GMT") > 0 == seconds_in("soon")


def test_a_stalled_collector_blocks_nothing_and_memory_is_bounded(endpoint, delivery, caplog):
    endpoint.open.clear()
    for number in range(100):
        delivery.emit(event(number, input="x" * 10_000))
    assert not delivery.flush(0.05)
    endpoint.open.set()
    assert delivery.flush(10)
    assert (len(endpoint.events), delivery.lost, len(caplog.messages)) == (9, 91, 1)


def test_the_events_of_a_step_travel_as_one():
    parts = [event(1, input=1, attributes={"a": 1}), event(2), event(1, attributes={"b": 2})]
    assert encoding.coalesce(parts) == [event(1, input=1, attributes={"a": 1, "b": 2}), event(2)]


def test_an_oversized_field_is_cut_and_the_step_kept(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_EVENT_BYTES", 20_000)
    sent = json.loads(encoding.encode(event(1, tool_result="单" * 10_000, input_tokens=5)))
    assert (sent["truncated"], sent["input_tokens"]) == ({"tool_result": 30_002}, 5)
