"""What failed tasks have in common: their first suspect, and the texts of their errors."""

import re
from dataclasses import dataclass

from steptrace.event import Step
from steptrace.event.facts import has_failed
from steptrace_analysis.contract.task import Task
from steptrace_analysis.explain.shapes import Suspect
from steptrace_analysis.jsontext import leaves
from steptrace_analysis.wording.formats import one_line
from steptrace_analysis.wording.labels import error_text

NO_SUSPECT = "none"

_MAX_CHARS = 120
_READ_CHARS = 1000
_WORD = re.compile(r"[$€£¥#]?\w+(?:(?:[-./:@+]|,(?=\d{3}))\w+)*", re.ASCII)
_NUMBER_OR_ADDRESS = re.compile(r"[\d@]")
_URL = re.compile(r"\b(https?://[^/\s]+)/[^\s'\")]*")
_SEVERAL = re.compile(r"#(?:[,，]? ?#)+")
_TITLES = {
    "wrong_action": ("Wrong call of {}", "Wrong action"),
    "missing_action": ("Missing call of {}", "Missing action"),
    "wrong_answer": ("Wrong answer after {}", "Wrong answer"),
    "finding": ("Finding about {}", "Finding"),
}


@dataclass(frozen=True)
class Mark:
    """Why a task belongs to a group."""

    name: str
    """What the group's tasks share. It is in lower case, since a search ignores case."""
    title: str
    step_id: str | None
    message: str
    times: int = 1
    guessed: bool = False


@dataclass(frozen=True)
class Failure:
    """A failed task, without its payloads."""

    task_id: str
    started_at: str
    cost_usd: float | None
    unpriced_calls: int
    cause: Mark
    errors: tuple[Mark, ...]

    def marks(self, field: str) -> tuple[Mark, ...]:
        """By the search field that lists a group."""
        return (self.cause,) if field == "cause" else self.errors


def failure_of(task: Task, first_suspect: Suspect | None) -> Failure:
    failed = [step for step in task["steps"] if has_failed(step)]
    alike: dict[str, list[Step]] = {}
    for step in failed:
        alike.setdefault(error_pattern(step).lower(), []).append(step)
    return Failure(
        task["task_id"],
        task["started_at"],
        task["cost_usd"],
        task["unpriced_calls"],
        _cause(task, first_suspect, failed),
        tuple(
            Mark(
                name, error_pattern(steps[0]), steps[0]["step_id"], error_text(steps[0]), len(steps)
            )
            for name, steps in alike.items()
        ),
    )


def error_pattern(step: Step) -> str:
    """A failed step's error, with ``#`` for each id and number. Its code stays as it is."""
    given = {leaf for leaf in leaves(step.get("tool_args")) if isinstance(leaf, str)}

    def blank(match: re.Match[str]) -> str:
        word = match[0]
        # An id may have no digit. Then only the call's arguments tell it from a word.
        is_id = word in given and (word.isupper() or not word.isalpha())
        return "#" if is_id or _NUMBER_OR_ADDRESS.search(word) else word

    message = _URL.sub(r"\1/#", step.get("error_message", "")[:_READ_CHARS])
    blanked = step.copy()
    blanked["error_message"] = _SEVERAL.sub("#", _WORD.sub(blank, message))
    return error_text(blanked, _MAX_CHARS)


def _cause(task: Task, suspect: Suspect | None, failed: list[Step]) -> Mark:
    if suspect is None:
        said = task["diagnosis"]["step_id"], task["diagnosis"]["sentence"]
        if not failed:
            return Mark(NO_SUSPECT, "No suspect", *said)
        title = error_pattern(failed[-1])
        return Mark(f"error/{title}".lower(), title, failed[-1]["step_id"], said[1])
    kind, tool = suspect["kind"], one_line(suspect["tool_name"] or "", _MAX_CHARS)
    if kind == "error":
        step = next((step for step in failed if step["step_id"] == suspect["step_id"]), None)
        detail = title = error_pattern(step) if step else f"{tool or 'A call'} did not run"
    else:
        detail, title = tool, _TITLES[kind][not tool].format(tool)
    name = f"{kind}/{detail}" if detail else kind
    guessed = suspect["basis"] == "guess"
    return Mark(name.lower(), title, suspect["step_id"], suspect["message"], guessed=guessed)
