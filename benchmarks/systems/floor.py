"""The least that a Python collector can do: decode OTLP, and append it to DuckDB.

It has no HTTP, redaction, assembly, prices or findings. Each request is one commit.
"""

import threading
from collections.abc import Iterable, Iterator
from importlib.metadata import version

import duckdb
import msgspec
import pyarrow as pa
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.harness.load import Request, Totals
from benchmarks.systems.base import System

_TABLE = """CREATE TABLE IF NOT EXISTS spans (
    trace_id VARCHAR, span_id VARCHAR, parent_id VARCHAR, name VARCHAR, started BIGINT,
    ended BIGINT, status INTEGER, input_tokens BIGINT, output_tokens BIGINT,
    attributes VARCHAR USING COMPRESSION zstd)"""


class Floor(System):
    name = "floor"

    def version(self) -> str:
        return f"DuckDB {version('duckdb')}, protobuf {version('protobuf')}"

    def start(self) -> None:
        config = {"storage_compatibility_version": "v2.0.0"}
        self._db = duckdb.connect(self.folder / "floor.duckdb", config=config)
        self._db.execute(_TABLE)
        self._writing = threading.Lock()

    def stop(self) -> None:
        self._db.close()

    def deliver(self, requests: Iterable[Request]) -> Iterator[Request]:
        for request in requests:
            columns = [pa.array(column) for column in zip(*_rows(request.body), strict=True)]
            table = pa.table(columns, names=[f"c{n}" for n in range(len(columns))])
            with self._writing:
                self._db.from_arrow(table).insert_into("spans")
            yield request

    def single_events(self, count: int, seed: int) -> list[Request]:
        return super().single_events(count // 5, seed)  # A commit for each is slow.

    def stored(self) -> Totals:
        sql = "SELECT count(*), sum(input_tokens), sum(output_tokens) FROM spans"
        return Totals(*self._db.execute(sql).fetchall()[0])


def _rows(body: bytes) -> Iterator[tuple[object, ...]]:
    for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                values = {
                    entry.key: getattr(value := entry.value, value.WhichOneof("value"))
                    for entry in span.attributes
                }
                yield (
                    *(span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()),
                    *(span.name, span.start_time_unix_nano, span.end_time_unix_nano),
                    span.status.code,
                    values.get("gen_ai.usage.input_tokens", 0),
                    values.get("gen_ai.usage.output_tokens", 0),
                    msgspec.json.encode(values).decode(),
                )
