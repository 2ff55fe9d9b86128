"""Text that compresses about as badly as real text, and never repeats."""

import random

import numpy as np
import pyarrow as pa

_VOCABULARY = 8_000
_WORDS_AT_ONCE = 200_000
_ID_EVERY = 25


class Prose:
    """Made-up words in a Zipf distribution, with random ids. Nothing in it needs a JSON escape."""

    def __init__(self, seed: int) -> None:
        spelling = random.Random(0)
        syllables = [c + v for c in "bcdfghklmnprstvw" for v in "aeiou"]
        self._words = [
            "".join(spelling.choices(syllables, k=spelling.randint(1, 4))) + " "
            for _ in range(_VOCABULARY)
        ]
        weights = 1 / np.arange(1, _VOCABULARY + 1)
        self._lots = np.repeat(np.arange(_VOCABULARY), (weights * 100_000).round().astype(int))
        self._draws, self._rng = np.random.default_rng(seed), random.Random(seed)
        self._text, self._used = b"", 0

    def text(self, size: int) -> bytes:
        """Between half of ``size`` bytes and one and a half times as many."""
        size = round(size * (0.5 + self._rng.random()))
        while self._used + size > len(self._text):
            self._text, self._used = self._text[self._used :] + self._more(), 0
        self._used += size
        return self._text[self._used - size : self._used]

    def _more(self) -> bytes:
        ids = [f"{self._rng.getrandbits(32):08x}. " for _ in range(_WORDS_AT_ONCE // _ID_EVERY)]
        chosen = self._lots[self._draws.integers(len(self._lots), size=_WORDS_AT_ONCE)]
        chosen[::_ID_EVERY] = np.arange(len(ids)) + _VOCABULARY
        words = pa.array(self._words + ids).take(chosen)
        return bytes(words.buffers()[2])[: int(np.frombuffer(words.buffers()[1], "i4")[len(words)])]
