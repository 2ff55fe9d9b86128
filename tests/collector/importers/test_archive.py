import pytest

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.records import Record
from steptrace_collector.events.decode import decode_scores, decode_steps
from steptrace_collector.exporting.archive import record_from_json, record_to_json
from steptrace_collector.exporting.writer import write_records
from tests.collector.importers.reading import read_clean
from tests.support import FIXTURES

STEP = Record("step", "t", "s", {"task_id": "t", "step_id": "s"})


@pytest.mark.parametrize("file_format", ["jsonl", "parquet"])
def test_an_export_reads_back_to_the_same_records(tmp_path, file_format):
    awkward = {"task_id": "t", "trace_id": "ab" * 16, "tool_result": None, "output": '{"a":  1}'}
    records = [
        *read_clean(FIXTURES / "steps"),
        *decode_steps([awkward | {"tool_args": {"id": 2**70}, "latency_ms": -1}]).records,
        *decode_scores([{"task_id": "t", "name": "tone", "value": 0.5}]).records,
        Record("span", "ab" * 16, "01" * 8, {"name": "chat", "start": 2**62 + 1}, link="t"),
    ]
    records[0].received_at = "2026-11-05T09:14:02.000001Z"
    with (tmp_path / "export").open("wb") as output:
        assert write_records(records, output, file_format) == len(records)
    assert read_clean(tmp_path / "export") == records


@pytest.mark.parametrize("file_format", ["jsonl", "parquet"])
def test_an_empty_export_can_be_read(tmp_path, file_format):
    with (tmp_path / "export").open("wb") as output:
        write_records([], output, file_format)
    assert read_clean(tmp_path / "export") == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steptrace_record": 2}, "upgrade steptrace"),
        ({"kind": "metric"}, "kind is 'metric'"),
        ({"stream": None}, "stream is None"),
        ({"key": "other"}, "not the body's ids"),
        ({"body": []}, "body is"),
        ({"body": STEP.body | {"input_tokens": "many"}}, "input_tokens is 'many'"),
        ({"received_at": "lately"}, "received_at is 'lately'"),
        ({"kind": "span", "body": {"start": "noon"}}, r"\$\.start"),
    ],
)
def test_a_damaged_record_is_refused(change, message):
    with pytest.raises(BadInputError, match=message):
        record_from_json(record_to_json(STEP) | change)
