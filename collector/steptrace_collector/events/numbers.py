"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from typing import Any

from steptrace_collector.events.errors import FieldError, UnusableError
from steptrace_collector.events.notation import Notation

_GROUP_SPACE = re.compile(r"(?<=\d)[ '’_](?=\d{3}(?!\d))")
_NO_NUMBER = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "none", "null", "unknown", "\\n"})
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{2,3}})*\{mark}\d{{3}}") for mark in ",."
}


def parse_number(value: Any, notation: Notation, *, whole: bool = False) -> int | float:
    """Read a number or its text. ``whole`` says that 5,200 cannot be a fraction."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if not isinstance(value, str):
        raise FieldError("send a number")
    text = unicodedata.normalize("NFKC", value).strip().replace("−", "-")
    if text.lower() in _NO_NUMBER:
        raise UnusableError("send a number, or leave the field out")
    text = _without_grouping(_GROUP_SPACE.sub("", text), notation, whole)
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    raise FieldError("send a number, such as 1234.5")


def shown_decimal_comma(text: str) -> bool | None:
    """Whether this number has a decimal comma, if it can only be read in one way."""
    digits = re.sub(r"[^\d,.]", "", text)
    marks = re.findall("[,.]", digits)
    if not marks or _GROUPED[marks[-1]].fullmatch(digits):
        return marks[-1] == "." if len(marks) > 1 else None
    return bool(marks[-1] == ",")


def _without_grouping(text: str, notation: Notation, whole: bool) -> str:
    marks = [character for character in text if character in ",."]
    if not marks:
        return text
    last = marks[-1]
    if len(set(marks)) == 1 and _GROUPED[last].fullmatch(text):
        groups = len(marks) > 1 or _groups_thousands(text, last, notation, whole)
        return text.replace(last, "" if groups else ".")
    integer, _, fraction = text.rpartition(last)
    other = "." if last == "," else ","
    if _GROUPED[other].fullmatch(integer):
        integer = integer.replace(other, "")
    return f"{integer}.{fraction}"


def _groups_thousands(text: str, mark: str, notation: Notation, whole: bool) -> bool:
    """Settle the one shape that can be read both ways: 1,234 or 1.234."""
    if notation.decimal_comma is not None:
        return notation.decimal_comma == (mark == ".")
    if mark == "." and not (whole or notation.point_may_group):
        return False
    if mark == "," and whole:
        return True
    raise FieldError(
        f"it could be {text.replace(mark, '')} or {text.replace(mark, '.')}; send it as a JSON"
        " number, or import with --decimal-comma or --decimal-point"
    )
