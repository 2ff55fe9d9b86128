import pytest

from steptrace_analysis.wording import formats
from steptrace_analysis.wording.labels import gist


@pytest.mark.parametrize(
    ("usd", "text"),
    [
        (None, "unknown"),
        (0, "$0.00"),
        (0.00001, "<$0.0001"),
        (0.061, "$0.061"),
        (0.5385, "$0.54"),
        (0.0104, "$0.0104"),
        (1234.567, "$1,234.57"),
        (-2, "-$2.00"),
    ],
)
def test_money(usd, text):
    assert formats.money(usd) == text


@pytest.mark.parametrize(
    ("ms", "text"),
    [(640, "640 ms"), (999.9, "1.0 s"), (59_990, "1 min 0 s"), (7_500_000, "2 h 5 min")],
)
def test_duration(ms, text):
    assert formats.duration(ms) == text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"order": "订单 1", "items": [1, 2]}, "order: 订单 1, items: [1,2]"),
        ('{"action": "pay"}', "action: pay"),
        ("{not json", "{not json"),
        (dict.fromkeys(map(str, range(10**4)), 0), "0: 0, 1: 0, 2: 0, 3: 0, 4: 0,…"),
    ],
    ids=["object", "JSON text", "text", "long"],
)
def test_gist(value, text):
    assert gist(value, 30) == text
