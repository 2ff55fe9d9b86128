"""A recorded failure as the exception that the agent saw.

Only classes that the agent has already loaded are used, and none of their constructors runs.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from steptrace.event import Step, notes
from steptrace.event.facts import note
from steptrace_replay.worker.values import rebuild


def rebuild_error(step: Step) -> BaseException:
    """An unknown class becomes one of the same name, under its nearest known base."""
    name = step.get("error_type", "RecordedError").rpartition(".")[2]
    message = step.get("error_message", step.get("error_code", ""))
    saved = note(step, notes.ERROR) or {"args": [message], "fields": {}}
    saved = rebuild(saved, saved.get("types"))
    if "error_code" in step and "classes" not in saved:
        saved["fields"]["code"] = step["error_code"]
    lineage = saved.get("classes") or [["", name]]
    for base in filter(None, (_loaded_class(*place) for place in lineage)):
        with suppress(Exception):  # Some classes, written in C or Rust, can't be made this way.
            if base.__name__ == name and str(error := _instance(base, saved)) == message:
                return error
        with suppress(Exception):
            return _instance(_saying(name, base, message), saved)
    return _instance(_saying(name, Exception, message), saved)


def _saying(name: str, base: type[BaseException], message: str) -> type[BaseException]:
    return type(name, (base,), {"__str__": lambda _: message, "__module__": __name__})


def _instance(kind: type[BaseException], saved: dict[str, Any]) -> BaseException:
    builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: BaseException = builtin.__new__(kind)  # type: ignore[call-overload]
    error.args = tuple(saved["args"])
    for field, value in saved["fields"].items():
        if not field.startswith("__"):
            with suppress(AttributeError, TypeError):
                object.__setattr__(error, field, value)
    return error


def _loaded_class(module: str, name: str) -> type[BaseException] | None:
    """A script's classes were recorded under ``__main__``, and now have its file's name."""
    namesakes = [
        kind
        for kind in _family(BaseException)
        if kind.__name__ == name and kind.__module__ != __name__
    ]
    exact = [kind for kind in namesakes if kind.__module__ == (module or "builtins")]
    if not exact and module.startswith("steptrace"):  # Our modules may have moved since.
        exact = [kind for kind in namesakes if kind.__module__.startswith(module.split(".")[0])]
    candidates = exact or (namesakes if module in ("", "__main__") else [])
    return candidates[-1] if candidates else None


def _family(kind: type[BaseException]) -> Iterator[type[BaseException]]:
    yield kind
    for child in type.__subclasses__(kind):
        yield from _family(child)
