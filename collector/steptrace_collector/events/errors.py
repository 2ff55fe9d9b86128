"""Why one value could not be taken."""

from typing import Any

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.jsontext import clean


class FieldError(BadInputError, ValueError):
    """The value cannot be read. The message says what would be accepted."""


class UnusableError(FieldError):
    """The value is well formed but means nothing here: NaN, -1 tokens, an unknown kind.

    Its event is kept, with the value under ``attributes``.
    """


def quoted(value: Any) -> str:
    """The start of a value, for a message."""
    try:
        text = clean(repr(value))
    except (RecursionError, ValueError):
        return f"a huge {type(value).__name__}"
    return str(text if len(text) <= 80 else text[:79] + "…")
