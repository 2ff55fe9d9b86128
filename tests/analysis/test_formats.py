import pytest

from steptrace_analysis import formats


@pytest.mark.parametrize(
    ("usd", "text"),
    [
        (None, "unknown"),
        (0, "$0.00"),
        (0.00001, "<$0.0001"),
        (0.061, "$0.061"),
        (0.5, "$0.50"),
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
