"""A step with every field of the table, through every export, privacy mode and retention."""

import json

import pyarrow.parquet as pq
import pytest

from steptrace.event.fields import FIELDS, TYPES, with_privacy
from steptrace_analysis.contract.service import Selection
from steptrace_collector.exporting.writer import write_records, write_steps
from steptrace_collector.importers.reader import read_source
from steptrace_collector.importers.sources import find_sources
from tests.contract.conftest import opened
from tests.contract.contents import all_text
from tests.sdk.redaction.samples import KEY, RANDOM
from tests.spans import CHAT, records, span, trace_id

CHECKED = {
    "task_id": "t",
    "kind": "tool",
    "hook": "tool",
    "trace_id": trace_id(1),
    "started_at": "2020-01-01T00:00:00.000000Z",
    "policy_result": "allow",
    "replayed": False,
    "input_tokens": 20,
    "derived": ["tool_name"],
    "redacted": ["input"],
    "truncated": {"output": 9},
}
WITHHELD = {
    "hash_only": ("tool_args",),
    "none": with_privacy("content", "label"),
    "expired": (*with_privacy("content"), "budget", "terminal_reason"),
}
MODES = {
    "full": {},
    "hash_only": {"privacy": {"content": "hash_only"}},
    "none": {"privacy": {"content": "none"}},
    "expired": {"retention": {"payload_days": 1e-9}},
}


def filled(name):
    """Each text names its field, and holds a key unless it is one that is never changed."""
    text = name if FIELDS[name].privacy == "fixed" else f"私 <{name}> {KEY}"
    by_type = {str: text, int: 3, float: 0.5, bool: True, list: [text]}
    return CHECKED.get(name, by_type.get(TYPES[name], {"text": text}))


STEP = {name: filled(name) for name in FIELDS if name != "sources"}


def fields_in(text):
    return {name for name in FIELDS if f"<{name}>" in text}


@pytest.mark.parametrize("mode", MODES)
def test_every_field_is_kept_or_withheld_as_the_table_says(mode, start, db, tmp_path):
    service = start(**MODES[mode])
    assert service.add_steps([STEP])["rejected"] == []
    assert service.add_scores([{"task_id": "t", "name": KEY, "value": 1}])["rejected"] == []
    service.lifecycle.apply_retention()
    task = service.get_task("t")
    [step] = task["steps"]

    texts = [all_text(service, db)]
    for file_format in ("jsonl", "parquet"):
        whole, flat = tmp_path / f"whole.{file_format}", tmp_path / f"flat.{file_format}"
        with whole.open("wb") as records_file, flat.open("wb") as steps_file:
            write_records(service.export(Selection("origin:*")), records_file, file_format)
            write_steps(service, Selection("origin:*"), steps_file, file_format)
        [chunk] = read_source(*find_sources([whole]))
        with opened(str(tmp_path / f"{file_format}.duckdb")) as other:
            other.add_records(chunk.records)
            assert other.get_task("t") == task
        if file_format == "jsonl":
            row = json.loads(flat.read_bytes())
        else:
            [row] = pq.read_table(flat).to_pylist()
        assert {name for name in step if row.get(name) is None} <= {"sources"}
        texts += [repr(chunk.records), repr(row)]

    expected = fields_in(repr(STEP)) - {*WITHHELD.get(mode, ()), *with_privacy("id", "personal")}
    for text in texts:
        assert RANDOM not in text
        assert fields_in(text) == expected
    assert {name: step[name] for name in with_privacy("fixed") if name in STEP} == {
        name: STEP[name] for name in with_privacy("fixed") if name in STEP
    }


def test_an_error_text_expires_wherever_it_was_copied_to(start, db):
    service = start(**MODES["expired"])
    failed = span(1, 1, CHAT) | {"status": {"code": 2, "message": "card of Wang Fang refused"}}
    service.add_records(records(failed))
    assert service.stats(Selection("Fang"))["tasks"] == 1
    service.lifecycle.apply_retention()
    assert service.stats(Selection("Fang"))["tasks"] == 0
    assert service.stats(Selection("outcome:failed"))["tasks"] == 1
    assert "Fang" not in all_text(service, db)


@pytest.mark.parametrize(("second", "duplicates"), [("wu@example.com", 0), ("li@example.com", 1)])
def test_redacted_addresses_are_still_told_apart(start, second, duplicates):
    service = start(privacy={"redact": ["email"]})
    mail = {"task_id": "t", "tool_name": "mail", "side_effect": True, "tool_result": "sent"}
    sent = enumerate(["li@example.com", second])
    service.add_steps([mail | {"seq": n, "tool_args": {"to": to}} for n, to in sent])
    assert service.stats(Selection("finding:duplicate_side_effect"))["tasks"] == duplicates
