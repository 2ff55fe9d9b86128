"""The same data gives the same answers from the API on ClickHouse as on DuckDB."""

from contextlib import ExitStack
from dataclasses import replace

import pytest
from starlette.testclient import TestClient

from steptrace_app.api.app import create_api
from tests.collector.importers.reading import read_clean
from tests.collector.otlp import corpus
from tests.contract.conftest import SHARED, opened
from tests.support import shared

RECEIVED = "2026-11-10T09:00:00.000000Z"
WHOLE = "since=2020-01-01&until=2027-01-01"
QUESTIONS = [
    "tasks?limit=500",
    "tasks?sort=cost&limit=20&q=-finding:* steps>2",
    "tasks?q=error:*&limit=500",
    "stats?group_by=model",
    "stats?group_by=hour",
    "stats?group_by=score.success",
    f"review?{WHOLE}",
    f"cost?{WHOLE}&price_as=gpt-4.1",
    "spend",
    "internal/overview",
    "internal/sample",
]


def otlp_corpus():
    return [record for run in corpus.RUNS for record in corpus.records(run)]


def tau_bench():
    return read_clean(shared("corpus/tau-bench/gpt-4o-airline.json"))


@pytest.mark.parametrize("engine_name", SHARED)
@pytest.mark.parametrize("data", [otlp_corpus, tau_bench])
def test_the_api_answers_alike(new_db, engine_name, data):
    sent = [replace(record, received_at=RECEIVED) for record in data()]
    with ExitStack() as stack:
        clients = []
        for name in ("duckdb", engine_name):
            service = stack.enter_context(opened(stack.enter_context(new_db(name))))
            service.add_records(sent)
            clients.append(TestClient(create_api(service, "test")))

        def agreed(question):
            expected, found = (client.get(f"/v1/{question}") for client in clients)
            assert (expected.status_code, found.status_code) == (200, 200), found.text
            assert steady(found.json()) == steady(expected.json()), question
            return expected.json()

        listed, *_ = map(agreed, QUESTIONS)
        assert len(listed["tasks"]) >= (len(corpus.RUNS) if data is otlp_corpus else 200)
        task = max(listed["tasks"], key=lambda task: len(task["finding_types"]))
        for route in ("task", "internal/outline", "internal/similar"):
            agreed(f"{route}?id={task['task_id']}")


def steady(value):
    """With types, since ``1 == 1.0 == True``. A projection moves with the time of asking."""
    if isinstance(value, dict):
        return {name: steady(item) for name, item in value.items() if name != "projected_usd"}
    return list(map(steady, value)) if isinstance(value, list) else (type(value), value)
