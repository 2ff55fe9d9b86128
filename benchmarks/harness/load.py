"""Requests that are made before the clock starts, and the client that sends them."""

import http.client
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import NamedTuple

from benchmarks.harness import wire
from benchmarks.harness.workloads import TaskFacts, Workload, spans_of

_PATIENCE_S = 120


class MeasurementError(Exception):
    """A system gave a wrong answer, or none, so there is no figure."""


class Totals(NamedTuple):
    spans: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @classmethod
    def of(cls, parts: Sequence["Totals"]) -> "Totals":
        return cls(*map(sum, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Request:
    body: bytes
    totals: Totals
    tasks: Sequence[TaskFacts] = ()
    """Those that end in this request."""
    path: str = "/v1/traces"


class Load:
    """A workload as requests. Their bodies wait in a temporary file."""

    def __init__(self, workload: Workload, spans_per_request: int = 500) -> None:
        self.size_bytes = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._requests: list[tuple[int, int, Totals, list[TaskFacts]]] = []
        spans = spans_of(workload)
        while part := list(islice(spans, spans_per_request)):
            encoded, input_tokens, output_tokens, ends = zip(*part, strict=True)
            size = self._file.write(wire.request(encoded))
            totals = Totals(len(part), sum(input_tokens), sum(output_tokens))
            self._requests.append((self.size_bytes, size, totals, list(filter(None, ends))))
            self.size_bytes += size
        self._file.flush()

    def __iter__(self) -> Iterator[Request]:
        for offset, size, totals, tasks in self._requests:
            yield Request(os.pread(self._file.fileno(), size, offset), totals, tasks)

    def __del__(self) -> None:
        self._file.close()


def endless(workload: Workload) -> Iterator[Request]:
    """The same requests again and again, each time under new ids."""
    old = b"#00000"
    load = Load(replace(workload, mark=old))

    def renamed(request: Request, new: bytes) -> Request:
        tasks = [
            task._replace(
                task_id=task.task_id.replace(old.decode(), new.decode()),
                trace_id=task.trace_id.replace(old.hex(), new.hex()),
            )
            for task in request.tasks
        ]
        return Request(request.body.replace(old, new), request.totals, tasks)

    return (renamed(request, b"#%05d" % turn) for turn in count() for request in load)


def send(port: int, requests: Iterable[Request]) -> Iterator[Request]:
    """Post them in turn on one loopback connection, and yield each once it is acknowledged."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_PATIENCE_S)) as connection:
        for request in requests:
            deadline = time.monotonic() + _PATIENCE_S
            while (status := _post(connection, request)) in (429, 503):
                if time.monotonic() > deadline:
                    break
                time.sleep(0.1)
            if status != 200:
                raise MeasurementError(f"{request.path} answered {status}")
            yield request


def _post(connection: http.client.HTTPConnection, request: Request) -> int:
    kind = "x-protobuf" if request.path == "/v1/traces" else "json"
    headers = {"content-type": f"application/{kind}", "x-mlflow-experiment-id": "0"}
    connection.request("POST", request.path, request.body, headers)
    response = connection.getresponse()
    response.read()
    return response.status
