"""A task as one file, which replays with no server or database."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from steptrace.event import Step
from steptrace.text import decode
from steptrace.times import from_iso, to_iso
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.task import Score, Task
from steptrace_analysis.jsontext import MAX_DEPTH, is_too_deep, loads
from steptrace_analysis.settings.schema import Settings
from steptrace_analysis.tasks.build import as_of, build_task

_FORMAT, _VERSION = "steptrace-recording", 1
_HOW = "write one with `steptrace replay TASK_ID --save FILE`"


class _Recording(msgspec.Struct):
    """What ``steptrace show --json`` prints has these too."""

    task_id: str
    steps: list[Step]
    scores: list[Score] = []
    next_offset: int | None = None


def save_recording(task: Task, path: Path) -> None:
    """Indented, to be kept and reviewed beside a test."""
    content = {"format": _FORMAT, "version": _VERSION, "task_id": task["task_id"]}
    content |= {"steps": task["steps"], "scores": task["scores"]}
    try:
        path.write_text(json.dumps(content, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")
    except OSError as error:
        raise BadInputError(f"could not write {path}: {error.strerror}") from None


def load_recording(path: Path | str, settings: Settings | None = None) -> Task:
    """Findings are made anew, so that the original and its replay are held to the same rules."""
    try:
        content: Any = loads(decode(Path(path).read_bytes()))
        if isinstance(content, dict) and content.get("format") == _FORMAT:
            _check_version(content.get("version"), path)
        if is_too_deep(content, 2 * MAX_DEPTH):
            raise ValueError("it is nested too deeply")
        recording = msgspec.convert(content, _Recording)
        for step in recording.steps:
            if "started_at" in step:
                step["started_at"] = to_iso(from_iso(step["started_at"]))
    except OSError as error:
        raise BadInputError(f"could not read {path}: {error.strerror}") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise BadInputError(f"{path} is no recording ({error}); {_HOW}") from None
    if not recording.steps or recording.next_offset is not None:
        raise BadInputError(f"{path} does not hold all of the task's steps; {_HOW}")
    settings = settings or Settings()
    task = build_task(recording.task_id, recording.steps, recording.scores, settings)
    return as_of(task, datetime.now(UTC), settings)


def _check_version(version: Any, path: Path | str) -> None:
    if type(version) is not int:
        raise ValueError(f"its version is {version!r}, and not a whole number")
    if version != _VERSION:
        raise BadInputError(
            f"{path} is a recording of version {version!r}, and this steptrace reads version "
            f"{_VERSION}; upgrade steptrace"
        )
