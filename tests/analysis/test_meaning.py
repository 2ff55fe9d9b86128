import pytest

from steptrace_analysis.comparing.meaning import differences


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"amount": 129, "request_id": "a1"}, {"amount": "129.00", "requestId": "b2"}),
        ({"idempotency_key": "a", "coupon": None}, {"idempotency_key": "b"}),
        ({"items": [{"sku": "A", "n": 1}, "b"]}, {"items": ["B", {"n": 1.0, "sku": "a"}]}),
        ({"reason": "it came late"}, {"reason": "late delivery"}),
        ({"备注": "到货太晚"}, {"备注": "物流延误"}),
        ('{"a": 1}', {"a": 1}),
    ],
)
def test_the_same_meaning(before, after):
    assert differences(before, after) == []


@pytest.mark.parametrize(
    ("before", "after", "path"),
    [
        ({"amount": 129}, {"amount": 1290}, "amount"),
        ({"id": "007"}, {"id": "7"}, "id"),
        ({"express": True}, {"express": 1}, "express"),
        ({"reason": "duplicate"}, {"reason": "fraudulent"}, "reason"),
        ({"address": "Flat 2, 10 Long Lane, Old Town, Leeds"}, {"address": "Flat 3"}, "address"),
        ({"legs": [{"no": 1}, {"no": 2}]}, {"legs": [{"no": 3}, {"no": 1}]}, "legs[0].no"),
        ({"skus": ["a"]}, {"skus": ["a", "a"]}, "skus[1]"),
    ],
)
def test_a_difference_is_named(before, after, path):
    assert [change["path"] for change in differences(before, after)] == [path]
