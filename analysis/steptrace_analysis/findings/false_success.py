"""The task completed although its last side effect failed."""

from collections.abc import Iterator

from steptrace.event import has_failed
from steptrace_analysis.findings.run import Hit, Run, was_held
from steptrace_analysis.labels import error_text


def find(run: Run) -> Iterator[Hit]:
    if run.outcome != "completed":
        return
    last = next((write for write in reversed(run.writes) if not was_held(write)), None)
    if last is not None and has_failed(last):
        yield Hit(
            f"The last side effect, {last['tool_name']}, failed ({error_text(last)}), "
            "yet the task ended as completed.",
            [last],
            wasted=[last],
        )
