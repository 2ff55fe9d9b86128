import pytest

from steptrace_analysis.review.failures import error_pattern
from tests.analysis.made_steps import call


@pytest.mark.parametrize(
    ("message", "pattern"),
    [
        ("Error: total is $1,290.50, but paid 129", "total is #, but paid #"),
        ("no seat on HAT017 on 2024-05-13T09:00:00Z", "no seat on # on #"),
        ("booking QWERTY is not economy", "booking # is not economy"),
        ("unknown items 1, 2, 33 for ann@example.com", "unknown items # for #"),
        ("GET https://api.example.com/users/ann failed", "GET https://api.example.com/# failed"),
        ("订单A-1001不存在", "订单#不存在"),
    ],
)
def test_ids_and_numbers_are_taken_out(message, pattern):
    step = call("change", {"id": "QWERTY", "cabin": "economy"}, error_message=message)
    assert error_pattern(step) == pattern


def test_a_code_is_kept():
    assert error_pattern(call("pay", error_code="503", error_message="wait 5s")) == "503: wait #"
