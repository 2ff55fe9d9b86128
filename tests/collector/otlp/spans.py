"""Hand-made spans and logs, sent through the real protobuf decoder."""

import json

from opentelemetry.exporter.otlp.proto.common._internal import _encode_key_value, _encode_value
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from steptrace.times import iso_from_ns
from steptrace_collector.assembly.reconcile.task import reconcile
from steptrace_collector.conventions.trace import map_trace
from steptrace_collector.otlp.decode import decode_protobuf

TRACE = "ab" * 16
START_NS = 1_780_000_000 * 10**9


def span_id(number):
    return f"{number:016x}"


def pairs(attributes):
    return [_encode_key_value(key, value) for key, value in (attributes or {}).items()]


def span(
    number,
    attributes=None,
    *,
    parent=0,
    at=None,
    events=(),
    error=None,
    scope="test",
    resource=None,
    **fields,
):
    """``at`` is the start and end in seconds. By default span n runs from n to n + 0.5."""
    start, end = at or (number, number + 0.5)
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add(resource={"attributes": pairs(resource)})
    group.scope_spans.add(scope={"name": scope}).spans.add(
        trace_id=bytes.fromhex(TRACE),
        span_id=number.to_bytes(8),
        parent_span_id=parent.to_bytes(8),
        start_time_unix_nano=START_NS + int(start * 1e9),
        end_time_unix_nano=START_NS + int(end * 1e9),
        attributes=pairs(attributes),
        events=[{"name": name, "attributes": pairs(values)} for name, values in events],
        status=None if error is None else {"code": 2, "message": error},
        **{"name": f"span {number}", **fields},
    )
    [record] = decode_protobuf("traces", request.SerializeToString()).records
    return record


def log(name, of, attributes=None, body=None, at=0):
    request = ExportLogsServiceRequest()
    request.resource_logs.add().scope_logs.add().log_records.add(
        trace_id=bytes.fromhex(TRACE),
        span_id=of.to_bytes(8),
        event_name=name,
        time_unix_nano=START_NS + int(at * 1e9),
        attributes=pairs(attributes),
        body=None if body is None else _encode_value(body),
    )
    [record] = decode_protobuf("logs", request.SerializeToString()).records
    return record


def root(attributes=None, **fields):
    return span(99, attributes, at=(0, 100), **fields)


def usage(input_tokens=100, output_tokens=10):
    return {"gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.output_tokens": output_tokens}


def chat(saw=None, said=None, **extra):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1"}
    for key, messages in (("input", saw), ("output", said)):
        if messages:
            attributes[f"gen_ai.{key}.messages"] = json.dumps(messages)
    return attributes | extra


def tool(name, call_id=None, arguments=None):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    if call_id:
        attributes["gen_ai.tool.call.id"] = call_id
    if arguments is not None:
        attributes["gen_ai.tool.call.arguments"] = json.dumps(arguments)
    return attributes


def sdk_step(number, at, parent=0, **fields):
    step = {
        "task_id": TRACE,
        "trace_id": TRACE,
        "step_id": span_id(number),
        "started_at": iso_from_ns(START_NS + int(at[0] * 1e9)),
        "latency_ms": (at[1] - at[0]) * 1000,
        "sources": [span_id(number)],
    }
    return step | ({"parent_id": span_id(parent)} if parent else {}) | fields


def reconciled(*items):
    """The steps and notes of a task made of these records and SDK steps."""
    steps = map_trace([item for item in items if not isinstance(item, dict)])[0]
    steps += [item for item in items if isinstance(item, dict)]
    return reconcile(sorted(steps, key=lambda step: (step["started_at"], step["step_id"])))


def run(*items):
    return reconciled(*items)[0]


def only(*items):
    [step] = run(*items)
    return step


def of_kind(kind, steps):
    return [step for step in steps if step["kind"] == kind]


def total(field, steps):
    return sum(step.get(field, 0) for step in steps)
