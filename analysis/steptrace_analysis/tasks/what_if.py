"""The notes in which a replayed run says what was injected into it."""

from collections.abc import Sequence

from steptrace.event import Step
from steptrace.event.notes import WHAT_IF
from steptrace_analysis.contract.task import TaskSummary
from steptrace_analysis.wording.formats import one_line

_LABEL = "What if: "
_MOST_NOTES = 30
_MOST_CHARS = 400


def what_if_notes(steps: Sequence[Step]) -> list[str]:
    """A case's trial has none, since it departs from no recording.

    Any sender can set the attribute, so its type and size are checked.
    """
    stated = (s.get("attributes", {}).get(WHAT_IF) for s in steps if "replay_of" in s)
    texts = [t for value in stated if isinstance(value, list) for t in value if isinstance(t, str)]
    if len(texts) > _MOST_NOTES:
        texts[_MOST_NOTES - 1 :] = [f"There are {len(texts) - _MOST_NOTES + 1:,} more changes."]
    return [_LABEL + one_line(text, _MOST_CHARS) for text in texts]


def what_ifs(task: TaskSummary) -> list[str]:
    return [note for note in task["notes"] if note.startswith(_LABEL)]
