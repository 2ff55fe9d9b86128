"""Picks out the few records that may hold a secret, so that the others cost next to nothing."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from steptrace.redaction.redactor import Redactor
from steptrace.redaction.rules import fold
from steptrace_analysis.contract.records import Record
from steptrace_analysis.jsontext import dumps

_WORTH_COMPILING_BYTES = 32_000


def may_change(redactor: Redactor, records: Sequence[Record]) -> list[bool]:
    """Arrow's RE2 tries all hints in one pass, but compiles them anew for each batch."""
    if redactor.sieve is None:
        return [True] * len(records)
    bodies = [dumps(record.body) for record in records]
    if sum(map(len, bodies)) < _WORTH_COMPILING_BYTES or not redactor.sieve:
        return list(map(redactor.may_change, bodies))
    folded = pa.array(map(fold, bodies), pa.large_binary(), size=len(bodies))
    found: list[bool] = pc.match_substring_regex(folded, redactor.sieve).to_pylist()
    return found
