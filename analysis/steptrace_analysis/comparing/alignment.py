"""Lines two runs up, for the Compare page and for replay."""

from collections.abc import Callable, Iterator, Sequence
from difflib import Match, SequenceMatcher

Pair = tuple[int | None, int | None]
Forks = Callable[[str, str], bool]
"""Whether two steps that differ are still a pair, because the runs part only after them."""

# Matching is quadratic at best, so a long task is aligned this many steps at a time.
_WINDOW = 120


def align_twice(
    exact: tuple[Sequence[str], Sequence[str]],
    loose: tuple[Sequence[str], Sequence[str]],
    forks: Forks | None = None,
) -> Iterator[Pair]:
    """Pairs steps by their ``exact`` keys, and then those in between by their ``loose`` ones."""
    i = j = 0
    anchors = [(a, b) for a, b in align(*exact) if a is not None and b is not None]
    for a, b in [*anchors, (len(loose[0]), len(loose[1]))]:
        for x, y in align(loose[0][i:a], loose[1][j:b], forks):
            yield None if x is None else i + x, None if y is None else j + y
        if a < len(loose[0]):
            yield a, b
        i, j = a + 1, b + 1


def align(left: Sequence[str], right: Sequence[str], forks: Forks | None = None) -> Iterator[Pair]:
    """Pairs of positions. Of several equal calls the earliest are paired, so retries stand out."""
    i = j = 0
    while i < len(left) and j < len(right):
        if left[i] == right[j]:
            yield i, j
            i, j = i + 1, j + 1
            continue
        window = left[i : i + _WINDOW], right[j : j + _WINDOW]
        blocks = SequenceMatcher(None, *window, autojunk=False).get_matching_blocks()
        is_full = max(map(len, window)) == _WINDOW
        if is_full and not blocks[0].size and len(left) - i != len(right) - j:
            # Nothing matches nearby, so the task with more steps to go has the extra ones.
            surplus = (len(left) - i) - (len(right) - j)
            skip = min(abs(surplus), _WINDOW)
            blocks = [Match(skip, 0, 0) if surplus > 0 else Match(0, skip, 0)]
        # The later half of a full window is left for the next, which sees what follows it.
        kept = [block for block in blocks if max(block.a, block.b) <= _WINDOW // 2] or blocks[:1]
        base_i, base_j = i, j
        for block in kept:
            in_gap = i < base_i + block.a and j < base_j + block.b
            if in_gap and forks and forks(left[i], right[j]):
                yield i, j
                i, j = i + 1, j + 1
            yield from ((index, None) for index in range(i, base_i + block.a))
            yield from ((None, index) for index in range(j, base_j + block.b))
            i, j = base_i + block.a + block.size, base_j + block.b + block.size
            yield from zip(range(i - block.size, i), range(j - block.size, j), strict=True)
    yield from ((index, None) for index in range(i, len(left)))
    yield from ((None, index) for index in range(j, len(right)))
