"""Spend as CSV that a spreadsheet opens as it is meant."""

import codecs
import csv
import io
from collections.abc import Iterable
from typing import Any, cast

from steptrace_analysis.cost.shapes import DIMENSIONS, Spend, SpendRow

_COLUMNS = ("day", "origin", *DIMENSIONS, *Spend.__annotations__)
_FORMULA_STARTS = (*"=+-@", *"＝＋－＠")


def spend_csv(rows: Iterable[SpendRow]) -> bytes:
    """With a byte order mark, without which Excel reads UTF-8 in the local code page."""
    text = io.StringIO()
    # Quotes also keep a `;` from starting a cell where that is the list separator.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    writer.writerows([_cell(cast("Any", row)[name]) for name in _COLUMNS] for row in rows)
    return codecs.BOM_UTF8 + text.getvalue().encode(errors="replace")


def _cell(value: str | float | None) -> object:
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").rstrip(".")
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
