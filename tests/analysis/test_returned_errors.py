import pytest

from steptrace_analysis.settings.schema import ToolSettings
from steptrace_analysis.tasks.returned_errors import returned_error


@pytest.mark.parametrize(
    ("result", "code"),
    [
        (
            {"ok": False, "error": "IDEMPOTENCY_KEY_REQUIRED", "message": "no key"},
            "IDEMPOTENCY_KEY_REQUIRED",
        ),
        ('{"success": false, "code": 409}', "409"),
        ({"error": {"code": "rate_limited", "message": "slow down"}}, "rate_limited"),
        ({"error": "KEY_REQUIRED: the request has no key"}, "KEY_REQUIRED"),
        ({"error": "余额不足"}, None),
        ({"status": "FAILED"}, None),
        ({"isError": True, "content": [{"type": "text", "text": "NOT_FOUND: x"}]}, "NOT_FOUND"),
        ("Error: TIMEOUT", "TIMEOUT"),
        ("Error: order ORD_17 not found", None),
        ("错误：余额不足", None),
    ],
)
def test_failures_and_their_codes(result, code):
    assert returned_error(result).code == code


@pytest.mark.parametrize(
    "result",
    [
        {"ok": True, "error": None},
        {"error": ""},
        {"error": 0},
        {"status": "REFUND_FAILED"},
        {"orders": [{"status": "failed"}]},
        "Errors found: none",
        "No Error",
        None,
    ],
)
def test_ordinary_results(result):
    assert returned_error(result) is None


def test_the_rule_can_be_switched_off_or_replaced_for_a_tool():
    assert returned_error({"status": "failed"}, ToolSettings(returned_errors=False)) is None
    own = ToolSettings(error_pattern=r'"errcode":([1-9]\d*)')
    assert returned_error({"errcode": 40013}, own).code == "40013"
    assert returned_error({"errcode": 0, "error": "none"}, own) is None
