import math

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.jsontext import dumps, loads
from steptrace_collector.limits import MAX_FIELD_BYTES
from steptrace_collector.otlp.decode import decode_json, decode_protobuf
from tests.collector.otlp.corpus import RUNS, requests, steps_of
from tests.collector.otlp.spans import TRACE, chat, only, pairs, span, tool, usage

GOOD = {"traceId": TRACE, "spanId": "0a" * 8, "name": "good"}


def decode_request(signal, request):
    return decode_protobuf(signal, request.SerializeToString())


def as_json(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def as_protobuf(*spans):
    request = ExportTraceServiceRequest()
    scoped = request.resource_spans.add().scope_spans.add()
    for fields in spans:
        scoped.spans.add(**{"trace_id": bytes.fromhex(TRACE), "span_id": b"\x0a" * 8, **fields})
    return request


def with_value(value):
    return GOOD | {"attributes": [{"key": "n", "value": value}]}


@pytest.mark.parametrize(
    "run", [run for run in RUNS if run.endswith("storm") and "vercel" not in run]
)
def test_protobuf_and_json_give_the_same_records(run):
    for signal, _, body in requests(run):
        kind = ExportLogsServiceRequest if signal == "logs" else ExportTraceServiceRequest
        message = kind.FromString(body)
        decoded = decode_protobuf(signal, body)
        assert decoded.records
        for snake_case in (False, True):
            written = MessageToDict(message, preserving_proto_field_name=snake_case)
            assert decode_json(signal, written) == decoded


def test_upper_case_hex_is_the_same_trace():
    upper = GOOD | {"traceId": TRACE.upper(), "spanId": "0A" * 8, "unknownField": 1}
    assert decode_json("traces", as_json(upper)) == decode_request(
        "traces", as_protobuf({"name": "good"})
    )


@pytest.mark.parametrize(("sent", "read"), [("25", 25), (25, 25), (0, 0), ("0", 0), (25.0, 25)])
def test_an_integer_in_any_spelling(sent, read):
    attributes = [
        {"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}},
        {"key": "gen_ai.usage.input_tokens", "value": {"intValue": sent}},
    ]
    sent_span = GOOD | {"attributes": attributes, "startTimeUnixNano": "1"}
    [step] = steps_of(decode_json("traces", as_json(sent_span)).records)
    assert step["input_tokens"] == read


def test_every_kind_of_value_survives_as_json():
    values = {"t": "", "z": 0, "f": False, "d": 1.5, "big": 2**63 - 1, "m": {"k": [1, "a"]}}
    odd = {"b": b"\xff", "nan": math.nan, "inf": -math.inf}
    request = as_protobuf({"attributes": [*pairs(values | odd), {"key": "empty"}]})
    [record] = decode_request("traces", request).records
    expected = values | {"b": {"$bytes": "/w=="}, "nan": "NaN", "inf": "-Infinity", "empty": None}
    assert dumps(record.body["attributes"]) == dumps(expected)
    assert loads(dumps(record.body)) == record.body
    assert decode_json("traces", MessageToDict(request)).records == [record]


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        (GOOD | {"traceId": "abc"}, "traceId is 'abc'"),
        (GOOD | {"traceId": "0" * 32}, "traceId"),
        (GOOD | {"spanId": "not hex"}, "spanId is 'not hex'"),
        (GOOD | {"parentSpanId": "12"}, "parentSpanId"),
        (GOOD | {"startTimeUnixNano": "-1"}, "startTimeUnixNano is '-1'"),
        (GOOD | {"name": 7}, "name is 7"),
        (GOOD | {"attributes": {"a": 1}}, "attributes"),
        (with_value({"intValue": "many"}), "intValue of 'n' is 'many'"),
        (with_value({"stringValue": 1}), "stringValue of 'n'"),
        (with_value("bare"), "the value of 'n'"),
        (None, "a span is None"),
    ],
)
def test_a_bad_span_is_named_and_its_neighbours_stay(bad, named):
    decoded = decode_json("traces", as_json(GOOD, bad, GOOD))
    assert len(decoded.records) == 2
    [rejection] = decoded.rejected
    assert rejection["position"] == 1
    assert named in rejection["reason"]


def test_a_bad_protobuf_span_is_rejected_alone():
    decoded = decode_request("traces", as_protobuf({"span_id": b"\x01"}, {}))
    assert len(decoded.records) == 1
    assert "spanId is '01'" in decoded.rejected[0]["reason"]


def test_invalid_utf8_does_not_lose_the_batch():
    body = as_protobuf({"name": "half XYZ"}, {"name": "whole 😀"}).SerializeToString()
    decoded = decode_protobuf("traces", body.replace(b"XYZ", b"\xed\xa0\xbd"))
    assert [r.body["name"].rstrip("\ufffd") for r in decoded.records] == ["half ", "whole 😀"]


@pytest.mark.parametrize("body", [b"{}", b"\x0a\x7f", b"\x1f\x8b\x08", b"\xff" * 20])
def test_undecodable_protobuf(body):
    with pytest.raises(BadInputError, match="Content-Type"):
        decode_protobuf("traces", body)


@pytest.mark.parametrize("body", [[], "x", {"resourceSpans": 1}, {"resourceLogs": []}])
def test_undecodable_json(body):
    with pytest.raises(BadInputError, match="not an OTLP/JSON traces request"):
        decode_json("traces", body)


def test_an_empty_request_succeeds():
    assert decode_protobuf("traces", b"") == decode_json("logs", {})


def test_a_log_outside_any_trace_is_rejected():
    request = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"eventName": "x"}]}]}]}
    assert "no traceId" in decode_json("logs", request).rejected[0]["reason"]


@pytest.mark.parametrize(
    ("attributes", "resource", "link"),
    [
        ({"task_id": "c", "task.id": "b", "steptrace.task_id": "a"}, None, "a"),
        ({"task.id": 42}, None, "42"),
        ({"task.id": " "}, None, None),
        ({}, {"steptrace.task_id": "job"}, "job"),
        ({}, {"task.id": "the container's"}, None),
    ],
)
def test_the_declared_task(attributes, resource, link):
    assert span(1, attributes, resource=resource).link == link


def test_a_large_result_is_whole_and_one_past_the_limit_is_cut_and_marked():
    large = "订" * 400_000
    assert only(span(1, tool("t") | {"gen_ai.tool.call.result": large}))["tool_result"] == large

    huge = "订" * (MAX_FIELD_BYTES // 3 + 1)
    step = only(span(1, chat(**usage()) | {"gen_ai.output.messages": huge}))
    assert step["truncated"] == {"output": len(huge) * 3}
    assert step["output"][0]["content"] == huge[:-1]
    assert step["input_tokens"] == 100


def test_deep_nesting_is_kept_as_text():
    value = {"intValue": 1}
    for _ in range(150):
        value = {"arrayValue": {"values": [value]}}
    [record] = decode_json("traces", as_json(with_value(value))).records
    assert record.body["attributes"]["n"] == "[" * 150 + "1" + "]" * 150
