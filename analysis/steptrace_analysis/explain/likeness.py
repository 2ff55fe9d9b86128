"""How alike two requests are."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from steptrace_analysis.explain.runs import Run

_WORD = re.compile(r"(?<![\w@#-])[a-z]{3,}(?![\w@-]*\d)|(?=([\u4e00-\u9fff]{2}))", re.ASCII)
_STEM = 5


def terms(text: str) -> set[str]:
    """The starts of words, and pairs of Chinese characters. Ids and numbers are left out."""
    return {(found[1] or found[0])[:_STEM] for found in _WORD.finditer(text[:5000].lower())}


class Weights:
    """A term counts for more, the fewer of these requests have it (TF-IDF)."""

    def __init__(self, requests: Iterable[set[str]]) -> None:
        self._having: Counter[str] = Counter()
        self._all = 0
        for request in requests:
            self._having.update(request)
            self._all += 1

    def likeness(self, one: set[str], other: set[str]) -> float:
        """The cosine, from 0 to 1."""
        shared = self._mass(one & other)
        return shared and shared / math.sqrt(self._mass(one) * self._mass(other))

    def _mass(self, words: set[str]) -> float:
        return sum(
            math.log(2 + self._all / (1 + self._having[word])) ** 2 for word in sorted(words)
        )


def same_subject(one: Run, other: Run) -> bool:
    """Whether both dealt with the same customer or record, or neither with any."""
    if not one.ids or not other.ids:
        ids = one.ids or other.ids
        bare = other if one.ids else one
        return not ids or any(str(value) in bare.known for value in ids)
    return any(call.subject and call.ids <= other.ids for call in one.calls[:2]) or (
        2 * len(one.ids & other.ids) > min(len(one.ids), len(other.ids))
    )
