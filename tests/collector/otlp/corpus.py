"""The recorded runs under tests/fixtures/otlp, and their way from bytes to steps."""

import json
from functools import cache

from steptrace_collector.assembly.reconcile.task import reconcile
from steptrace_collector.conventions.trace import map_trace
from steptrace_collector.otlp.decode import decode_json, decode_protobuf
from tests.support import FIXTURES

CORPUS = FIXTURES / "otlp"
RUNS = sorted(
    f"{path.parent.parent.name}/{path.parent.name}" for path in CORPUS.glob("*/*/truth.json")
)


def truth(run):
    return json.loads((CORPUS / run / "truth.json").read_text(encoding="utf-8"))


def requests(run):
    """The signal, content type and body of each request, in arrival order."""
    return [
        (
            "logs" if ".logs" in path.name else "traces",
            "application/json" if path.suffix == ".json" else "application/x-protobuf",
            path.read_bytes(),
        )
        for path in sorted((CORPUS / run).glob("[0-9]*"))
    ]


@cache
def records(run):
    found = []
    for signal, content_type, body in requests(run):
        if content_type == "application/json":
            decoded = decode_json(signal, json.loads(body))
        else:
            decoded = decode_protobuf(signal, body)
        assert not decoded.rejected
        found += decoded.records
    return found


def traces(source_records):
    """The reconciled steps and the notes of each trace, earliest trace first."""
    by_trace = {}
    for record in source_records:
        by_trace.setdefault(record.stream, []).append(record)
    results = [reconcile(map_trace(group)[0]) for group in by_trace.values()]
    return sorted((result for result in results if result[0]), key=lambda r: r[0][0]["started_at"])


def steps_of(source_records):
    return [step for steps, _ in traces(source_records) for step in steps]
