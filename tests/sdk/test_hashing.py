import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steptrace.hashing import args_hash, canonical_json


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (129.0, "129"),
        (-0.0, "0"),
        (0.1, "0.1"),
        (1e-6, "0.000001"),
        (1e-7, "1e-7"),
        (1e20, "100000000000000000000"),
        (1e21, "1e+21"),
        (5e-324, "5e-324"),
        (2**64 + 1, "18446744073709551617"),
    ],
)
def test_numbers_are_written_as_ecmascript_does_and_integers_stay_exact(number, text):
    assert canonical_json(number) == text


def test_keys_sort_by_utf16_units():
    assert canonical_json({"\ufb33": 1, "😀": 2, "a": 3}) == '{"a":3,"😀":2,"\ufb33":1}'


def test_the_hash_is_of_the_canonical_text():
    digest = hashlib.sha256('{"amount":129,"id":"订单"}'.encode()).hexdigest()
    assert args_hash({"id": "订单", "amount": 129.0}) == f"sha256:{digest}"


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_double_reads_back_unchanged(number):
    assert float(json.loads(canonical_json(number))) == number
