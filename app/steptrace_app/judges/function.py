"""A judge that is a Python function."""

import math
import pkgutil
import reprlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.task import Task
from steptrace_app.judges.judge import Attempt, Estimate, Fault, Question, Verdict

_TEXTS = ("reason", "cause", "step_id")
_KEYS = ("passed", *_TEXTS, "cost_usd")


class FunctionJudge:
    def __init__(self, spec: str) -> None:
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.append(here)
        try:
            self._function = pkgutil.resolve_name(spec)
        except (Exception, SystemExit) as error:
            raise BadInputError(
                f"the function {spec!r} cannot be imported ({error!r}); write module:function, "
                "and run where the module is or set PYTHONPATH"
            ) from None
        if not callable(self._function):
            raise BadInputError(f"{spec!r} is not a function; write module:function")

    def check_ready(self) -> None:
        """Importing the function was all that it needed."""

    def prepare(self, task: Task) -> Question:
        return _Call(self._function, task)

    def ceiling_usd(self) -> float:
        return 0


@dataclass(frozen=True)
class _Call:
    function: Callable[[Task], Any]
    task: Task
    estimate = Estimate()

    def ask(self) -> Attempt:
        step_ids = {step["step_id"] for step in self.task["steps"]}
        try:
            answer = self.function(self.task)
        except (Exception, SystemExit) as error:
            return Attempt(Fault("FUNCTION_RAISED", f"the function raised {error!r}"))
        if not isinstance(answer, dict):
            answer = {"passed": answer}
        cost = answer.get("cost_usd") or 0
        if type(cost) not in (int, float) or not math.isfinite(cost) or cost < 0:
            return Attempt(_bad(f"cost_usd is {reprlib.repr(cost)}; return US dollars"))
        return Attempt(_read(answer, step_ids), {"cost_usd": cost} if cost else {}, cost)


def _read(answer: dict[Any, Any], step_ids: set[str]) -> Verdict | Fault | None:
    if "passed" not in answer or not answer.keys() <= set(_KEYS):
        return _bad(f"it has the keys {list(answer)}; return passed and any of {_KEYS[1:]}")
    if (passed := answer["passed"]) is None:
        return None
    if not isinstance(passed, bool):
        return _bad(f"it is {reprlib.repr(passed)}; return True, False, None or a dict")
    for name in _TEXTS:
        if not isinstance(answer.get(name), str | None):
            return _bad(f"{name} is {reprlib.repr(answer[name])}; return text")
    if (step_id := answer.get("step_id")) is not None and step_id not in step_ids:
        return _bad(f"the task has no step {step_id!r}")
    return Verdict(passed, answer.get("reason") or "", answer.get("cause"), step_id)


def _bad(problem: str) -> Fault:
    return Fault("BAD_ANSWER", f"the function's answer is no verdict: {problem}")
