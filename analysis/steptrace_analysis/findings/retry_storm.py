"""The same failing call, repeated."""

import re
from collections.abc import Iterator
from itertools import pairwise

from steptrace.event import Step
from steptrace.event.facts import has_failed
from steptrace_analysis.findings.run import CallKey, Hit, Run, answer, call_key
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.wording.labels import error_text

_WAITING = re.compile(
    r"pending|not.?ready|progress|processing|running|queued|\d ?%|处理中|进行中|排队", re.IGNORECASE
)
# Request ids and clock readings differ on every attempt without anything having moved.
_VOLATILE = re.compile(r"\d\d:\d\d:\d\d[.\d]*|[A-Za-z_-]*\d[\w-]{5,}", re.ASCII)


def find(run: Run) -> Iterator[Hit]:
    needed = run.thresholds.retry_storm_failures
    if len(run.failures) < needed:
        return
    streaks: dict[CallKey, list[Step]] = {}
    ended: list[tuple[list[Step], bool]] = []
    for call in run.calls:
        if (key := call_key(call)) is None:
            continue
        if has_failed(call):
            streaks.setdefault(key, []).append(call)
        elif key in streaks:
            ended.append((streaks.pop(key), True))
    ended += [(streak, False) for streak in streaks.values()]
    # A storm that never cleared explains more than one that did.
    for streak, cleared in sorted(ended, key=lambda item: (item[1], -len(item[0]))):
        if len(streak) >= needed and not _is_polling(streak):
            yield Hit(
                f"{streak[0]['tool_name']} failed {len(streak):,} times with the same arguments "
                f"({error_text(streak[-1])}){' before it worked' if cleared else ''}.",
                streak,
                wasted=streak[1:],
            )


def _is_polling(streak: list[Step]) -> bool:
    """Whether the answers speak of work under way, and most of them bring news."""
    answers = [as_text(answer(call))[:2000] for call in streak]
    if not all(map(_WAITING.search, answers)):
        return False
    changes = sum(a != b for a, b in pairwise(_VOLATILE.sub("", text) for text in answers))
    return changes * 2 >= len(streak) - 1
