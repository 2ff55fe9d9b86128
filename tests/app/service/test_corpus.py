"""Recorded framework runs, sent to a server as their exporters sent them."""

import random

import pytest

from steptrace_analysis.contract.service import Selection
from tests.collector.otlp import corpus
from tests.servers import serving
from tests.support import size

RUNS = corpus.RUNS[:: size(5, 1)]  # Every fifth is each sender, in a different scenario.


def send(server, requests):
    for signal, content_type, body in requests:
        response = server.http.post(
            f"/v1/{signal}", content=body, headers={"content-type": content_type}
        )
        assert (response.status_code, response.content) in [(200, b""), (200, b"{}")]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("corpus") / "a.duckdb") as server:
        send(server, [request for run in RUNS for request in corpus.requests(run)])
        yield server.service


@pytest.mark.sized
def test_requests_in_arrival_order_give_the_same_tasks_as_shuffled_and_repeated_records(
    loaded, service
):
    rng = random.Random(3)
    records = [record for run in RUNS for record in corpus.records(run)]
    records += rng.sample(records, 30)
    rng.shuffle(records)
    for start in range(0, len(records), 40):
        service.add_records(records[start : start + 40])
        service.stats(Selection())
    expected = loaded.find_tasks(Selection(), limit=500)["tasks"]
    assert len(expected) >= len(RUNS)
    assert service.find_tasks(Selection(), limit=500)["tasks"] == expected
