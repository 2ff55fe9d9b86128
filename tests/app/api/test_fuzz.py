"""Whatever is sent, the answer is a receipt or a refusal, and what was taken can be read."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steptrace.event import Step
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.jsontext import dumps, loads
from steptrace_analysis.settings.schema import Settings
from steptrace_collector.assembly.assemble import assemble
from steptrace_collector.events.decode import decode_scores, decode_steps, split_body
from steptrace_collector.otlp.decode import decode_json, decode_protobuf
from steptrace_store.records.rows import Provenance, rows_of
from steptrace_store.schema.arrow import to_arrow
from tests.collector.otlp import corpus
from tests.support import size

WORDS = [
    "",
    "1",
    "tool",
    "task",
    "a",
    "2026-11-05",
    "9999-12-31T23:59:59Z",
    "\ud83d",
    "\0",
    "{}",
    "[1]",
]
NUMBERS = [0, 1, -1, 2**31, 2**63, 10**30, 1e308, float("nan"), 1_793_869_200]
KEYS = ["role", "content", "parts", "type", "name", "error", "id", "arguments", "stringValue"]
values = st.recursive(
    st.sampled_from([None, True, *WORDS, *NUMBERS]) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
        | inner.map(json.dumps)
    ),
    max_leaves=6,
)
fields = st.sampled_from([*Step.__annotations__, "step", "ts", "run_id", "other"])


def stores_cleanly(records):
    for record in records:
        record.body = loads(dumps(record.body))
    for task in assemble(records, Settings()):
        json.loads(dumps(task))
        for table, rows in rows_of(task, Provenance(1, 1), Settings()):
            assert len(to_arrow(table, rows)) == len(rows)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.sized
@settings(max_examples=size(120, 250))
@given(st.lists(st.dictionaries(fields, values, max_size=3), min_size=1, max_size=4), values)
def test_events_and_scores(events, value):
    body = json.dumps([{"task_id": "t", **event} for event in events]).encode()
    decoded = decode_steps(split_body(body))
    assert len(decoded.records) + len(decoded.rejected) == len(events)
    scores = split_body(json.dumps({"task_id": "t", "name": "n", "value": value}).encode())
    stores_cleanly(decoded.records + decode_scores(scores).records)


@pytest.mark.parametrize("run", ["vercel-ai/ok", "vercel-ai-legacy/ok"])
@pytest.mark.sized
@settings(max_examples=size(60, 100))
@given(st.randoms(use_true_random=False), st.lists(values, min_size=1, max_size=4))
def test_otlp_json(run, random, replacements):
    request = json.loads(corpus.requests(run)[0][2])
    for replacement in replacements:
        container, key = random.choice(list(places(request)))
        container[key] = replacement
    try:
        decoded = decode_json("traces", loads(json.dumps(request)))
    except BadInputError:
        return
    stores_cleanly(decoded.records)


@pytest.mark.sized
@settings(max_examples=size(80, 150))
@given(st.sampled_from([run for run in corpus.RUNS if run.endswith("/ok")]), st.data())
def test_attributes_of_every_convention(run, data):
    records = [
        type(r)(r.kind, r.stream, r.key, loads(dumps(r.body)), r.link) for r in corpus.records(run)
    ]
    spots = [(r.body["attributes"], key) for r in records for key in r.body.get("attributes", ())]
    for attributes, key in data.draw(st.lists(st.sampled_from(spots), min_size=3, max_size=8)):
        attributes[key] = loads(json.dumps(data.draw(values)))
    stores_cleanly(records)


@settings(max_examples=60)
@given(st.randoms(use_true_random=False))
def test_damaged_protobuf(random):
    body = bytearray(corpus.requests("pydantic-ai/ok")[0][2])
    for _ in range(3):
        body[random.randrange(len(body))] = random.randrange(256)
    try:
        decoded = decode_protobuf("traces", bytes(body))
    except BadInputError:
        return
    stores_cleanly(decoded.records)


@pytest.mark.parametrize(
    "path", ["/v1/steps", "/v1/scores", "/v1/records", "/v1/traces", "/v1/logs"]
)
@pytest.mark.parametrize(
    "body",
    [b"", b"null", b"\xff\xfe\x00", b"[" * 100_000, b'{"task_id":%s}' % (b"9" * 9000), b"[[]]"],
    ids=["empty", "null", "binary", "deep", "long number", "no object"],
)
def test_the_server_never_answers_500(server, path, body):
    response = server.http.post(path, content=body, headers={"content-type": "application/json"})
    assert response.status_code in (200, 400)
    assert isinstance(response.json(), dict)
