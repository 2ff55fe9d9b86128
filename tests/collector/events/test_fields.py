from zoneinfo import ZoneInfo

import pytest

from steptrace_collector.events.errors import FieldError
from steptrace_collector.events.fields import coerce_field
from steptrace_collector.events.notation import Notation


@pytest.mark.parametrize(
    "written",
    [
        "2026-11-25T09:14:02Z",
        "2026-11-25T17:14:02+08:00",
        "2026-11-25 09:14:02,000",
        "2026-11-25T09:14:02.000000000Z",
        "2026-11-25 17:14:02 +0800 CST",
        "2026-11-25 17:14:02 GMT+8",
        "2026-11-25 09:14:02 UTC",
        "2026/11/25 9:14:02",
        "25/11/2026 09:14:02",
        "11/25/2026 9:14:02 AM",
        "25.11.2026 09:14:02",
        "2026年11月25日 上午9时14分02秒",
        "Wed, 25 Nov 2026 09:14:02 GMT",
        "Wed Nov 25 2026 17:14:02 GMT+0800 (中国标准时间)",
        "20261125091402",
        1795598042,
        "1795598042.0",
        1795598042000,
        1795598042000000,
        "1795598042000000000",
    ],
)
def test_times(written):
    assert coerce_field("started_at", written) == "2026-11-25T09:14:02.000000Z"


@pytest.mark.parametrize(
    ("written", "notation", "time"),
    [
        ("01/02/2026", Notation(day_first=True), "2026-02-01T00:00"),
        ("01/02/26", Notation(day_first=False), "2026-01-02T00:00"),
        ("2026-01-02", Notation(day_first=True), "2026-01-02T00:00"),
        ("2026-01-02 08:00", Notation(timezone=ZoneInfo("Asia/Shanghai")), "2026-01-02T00:00"),
        ("2026-01-02 08:00Z", Notation(timezone=ZoneInfo("Asia/Shanghai")), "2026-01-02T08:00"),
    ],
)
def test_the_notation_settles_open_times(written, notation, time):
    assert coerce_field("started_at", written, notation) == time + ":00.000000Z"


@pytest.mark.parametrize(
    ("name", "written", "value"),
    [
        ("input_tokens", "5,200", 5200),
        ("input_tokens", "5\u202f200", 5200),
        ("input_tokens", "1.234.567", 1234567),
        ("input_tokens", "５２００", 5200),
        ("input_tokens", 5200.0, 5200),
        ("cost_usd", "$0.011", 0.011),
        ("cost_usd", "0,011", 0.011),
        ("cost_usd", "1.234", 1.234),
        ("cost_usd", "1.234,5", 1234.5),
        ("cost_usd", "1,234.5 USD", 1234.5),
        ("latency_ms", "640 ms", 640.0),
        ("side_effect", "TRUE", True),
        ("success", "否", False),
        ("policy_result", "ASK_HUMAN_APPROVAL", "ask_human"),
        ("policy_result", "Quarantine", "Quarantine"),
        ("origin", "PROD", "production"),
        ("user_id", 2048, "2048"),
        ("candidates", '["a", "b"]', ["a", "b"]),
        ("tool_args", "{not json", "{not json"),
    ],
)
def test_values(name, written, value):
    normal = coerce_field(name, written)
    assert (normal, type(normal)) == (value, type(value))


@pytest.mark.parametrize(
    ("name", "written", "fix"),
    [
        ("started_at", "01/02/2026", "--day-first or --month-first"),
        ("started_at", "26/11/05", "four digits"),
        ("started_at", "09:14:02", "lacks a year"),
        ("started_at", "2026-11-05 09:14 CST", "write an offset"),
        ("started_at", "2026-02-30T00:00:00.000000Z", "ISO 8601"),
        ("started_at", 46331.38, "spreadsheet"),
        ("latency_ms", "1,210", "1210 or 1.210"),
        ("input_tokens", "5.000", "5000 or 5.000"),
        ("input_tokens", 1.5, "whole number"),
        ("input_tokens", True, "send a number"),
    ],
)
def test_nothing_ambiguous_is_guessed(name, written, fix):
    with pytest.raises(FieldError, match=f"^{name} is .*{fix}"):
        coerce_field(name, written)
