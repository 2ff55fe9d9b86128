"""The shape of a rule. Every built-in one takes time in proportion to the text's length."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

Hit = tuple[int, int, str]
"""The start and end of a secret in a text, and its kind."""

WORD_START = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9A-F]{2})(?<!%3[0-9]))"
)
"""Chinese text has no spaces, so ``\\b`` won't do; nor does it know escapes."""

_FOLD = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ-", b"abcdefghijklmnopqrstuvwxyz_")


class Hint(NamedTuple):
    """Spares clean text a rule's search. It does not look around, so that RE2 can run it too."""

    word: bytes
    """Looked for first, which is far quicker than a pattern."""
    after: bytes = b""
    before: bytes = b""

    @property
    def pattern(self) -> bytes:
        return self.before + re.escape(self.word) + self.after

    def searcher(self) -> Callable[[bytes], object]:
        """The same for Python's ``re``, which is quick only when a pattern starts with a word."""
        word = re.compile(re.escape(self.word) + b"(?=" + self.after + b")")
        if not self.before:
            return word.search
        leads_up = re.compile(self.before + rb"\Z").search

        def search(folded: bytes) -> bool:
            starts = (found.start() for found in word.finditer(folded))
            return any(leads_up(folded, max(start - 24, 0), start) for start in starts)

        return search


class Rule(NamedTuple):
    find: Callable[[str], Iterator[Hit]]
    hints: tuple[Hint, ...] = ()
    """One of them is in the folded text wherever the rule finds anything."""


def fold(data: bytes) -> bytes:
    """In lower case, with ``_`` for ``-``."""
    return data.translate(_FOLD)


def own_rule(pattern: str) -> Rule:
    """A user's pattern. Where it has a group named ``secret``, only that group is replaced."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    group = compiled.groupindex.get("secret", 0)

    def find(text: str) -> Iterator[Hit]:
        return ((*found.span(group), "custom") for found in compiled.finditer(text) if found[group])

    return Rule(find)
