"""Messages that quote what was sent, for the modes that store no such text."""

import re

_QUOTED = re.compile(r"""(?<![A-Za-z])(?:"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?)""")


def without_values(message: str) -> str:
    """The field and the fix stay.

    >>> without_values("seq is '张三': send a whole number")
    'seq is [REDACTED:content]: send a whole number'
    """
    return _QUOTED.sub("[REDACTED:content]", message)
