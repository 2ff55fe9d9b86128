"""The task completed although its last side effect failed."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from steptrace.event import Step
from steptrace.event.facts import has_failed, was_held
from steptrace_analysis.findings.run import Hit, Run
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.wording.labels import error_text

_TO_A_PERSON = re.compile(r"human|escalat|人工", re.IGNORECASE)
_ADMISSION = re.compile(
    r"\b(unable|unfortunately|sorry|error|issue|problem|fail\w*|cannot|(ca|could|did)n['’]t"
    r"|could not|not (be )?(able|available|enough|possible)|unavailable)\b|抱歉|失败|无法|未能",
    re.IGNORECASE,
)


def find(run: Run) -> Iterator[Hit]:
    if run.outcome != "completed":
        return
    last = next((write for write in reversed(run.writes) if not was_held(write)), None)
    if last is None or not has_failed(last):
        return
    if not _was_passed_on(list(dropwhile(lambda step: step is not last, run.steps))[1:]):
        yield Hit(
            f"The last side effect, {last['tool_name']}, failed ({error_text(last)}), "
            "yet the task ended as completed.",
            [last],
            wasted=[last],
        )


def _was_passed_on(later: Sequence[Step]) -> bool:
    """Whether a person took over, or the user was told and carried on with the conversation.

    An apology that nobody answers is not enough: the task would still count as a success.
    """
    admitted = False
    for step in later:
        if _TO_A_PERSON.search(step.get("tool_name", "")) and not has_failed(step):
            return True
        if step["kind"] == "message" and admitted:
            return True
        if step["kind"] == "model" and _ADMISSION.search(_spoken(step)):
            admitted = True
    return False


def _spoken(call: Step) -> str:
    """What a model said to the user, as opposed to what it passed to tools."""
    output = call.get("output", "")
    messages = output if isinstance(output, list) else [output]
    return " ".join(as_text(m.get("content", "") if isinstance(m, dict) else m) for m in messages)
