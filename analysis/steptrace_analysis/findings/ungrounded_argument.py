"""An id passed to a tool that appears in no earlier input or result."""

import re
import string
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from steptrace.event import Step, has_failed
from steptrace_analysis.findings.run import Hit, Run, has_answer
from steptrace_analysis.jsontext import dumps
from steptrace_analysis.labels import error_text

_ID_NAME = re.compile(r"(^|_)(ids?|number|no|sku|ref|reference)$|(编号|单号)$")
_GENERATED_NAME = re.compile(r"idempoten|(^|_)(new|request|correlation|trace|client|call)_")
_ID = re.compile(r"(?=.*\d)[\w#][\w.:/#-]{3,79}", re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_PUNCTUATION = (string.punctuation + " ").encode()

_SEEN_BEFORE = (
    *("input", "goal", "state_before", "candidates", "budget"),
    *("task_id", "user_id", "conversation_id"),
)
_SEEN_AFTER = ("tool_result", "tool_receipt", "error_message", "state_after")

# Each look-up reads the text so far, so a limit on the total keeps huge tasks linear.
_MAX_BYTES_SEARCHED = 200_000_000


def find(run: Run) -> Iterator[Hit]:
    ids = {
        call["step_id"]: found
        for call in run.calls
        if (found := list(_ids(call.get("tool_args"), "", run.thresholds.generated_arguments)))
    }
    if not ids:
        return
    seen = _Seen()
    has_request = False
    for step in run.steps:
        if not ids or "truncated" in step or seen.bytes_searched > _MAX_BYTES_SEARCHED:
            return
        seen.add(step, _SEEN_BEFORE)
        if step["kind"] == "message" or step.get("hook") == "observe":
            seen.add(step, ("output",))
        has_request = has_request or "input" in step or step["kind"] == "message"
        candidates = ids.pop(step["step_id"], ())
        if has_request and (unseen := [c for c in candidates if seen.lacks(c[1])]):
            yield from _hit(run, step, unseen)
        if _hides_content(step):
            return
        seen.add(step, _SEEN_AFTER)


def _hides_content(step: Step) -> bool:
    """After such a step, the agent may know things that the record does not."""
    if "tool_name" in step and step["kind"] != "handoff":
        return not (has_answer(step) or has_failed(step))
    return step["kind"] == "model" and not ("input" in step or "output" in step or has_failed(step))


def _hit(run: Run, call: Step, unseen: list[tuple[str, str]]) -> Iterator[Hit]:
    asker = run.spending.asker(call)
    if asker is not None and "output" in asker:
        # What the model did not write was filled in by the agent's own code.
        written = _fold(asker["output"])
        unseen = [(name, value) for name, value in unseen if _fold(value) in written]
    if not has_failed(call):
        unseen = [(name, value) for name, value in unseen if not _UUID.fullmatch(value)]
    if unseen:
        name, value = unseen[0]
        others = f" (and {len(unseen) - 1:,} more)" if len(unseen) > 1 else ""
        result = f", and failed ({error_text(call)})" if has_failed(call) else ""
        yield Hit(
            f"{call['tool_name']} was given {name} “{value}”{others}, "
            f"which appears in no earlier input or result{result}.",
            [call],
            wasted=[call],
        )


def _ids(value: Any, name: str, generated: list[str]) -> Iterator[tuple[str, str]]:
    """The arguments, at any depth, that are named like an id and look like one."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in generated:
                yield from _ids(item, key, generated)
    elif isinstance(value, list):
        for item in value:
            yield from _ids(item, name, generated)
    elif isinstance(value, str | int) and _names_an_id(name) and _ID.fullmatch(str(value)):
        yield name, str(value)


@lru_cache(maxsize=4096)
def _names_an_id(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", name).lower()
    return bool(_ID_NAME.search(words)) and not _GENERATED_NAME.search(words)


def _fold(value: Any) -> bytes:
    """Users type ``a 1001`` for ``A-1001``, so case and punctuation are left out."""
    return dumps(value).translate(None, _PUNCTUATION).lower()


class _Seen:
    """All that the agent has been shown. Values become text only when an id is looked up."""

    def __init__(self) -> None:
        self.bytes_searched = 0
        self._values: list[Any] = []
        self._text = bytearray()
        self._asked: set[str] = set()

    def add(self, step: Step, fields: tuple[str, ...]) -> None:
        self._values += [value for field in fields if (value := step.get(field))]

    def lacks(self, value: str) -> bool:
        """True at most once for an id, so that it is reported where it first appears."""
        if value in self._asked:
            return False
        self._asked.add(value)
        self._text += _fold(self._values)
        self._values.clear()
        position = self._text.rfind(_fold(value))
        self.bytes_searched += len(self._text) - position
        return position < 0
