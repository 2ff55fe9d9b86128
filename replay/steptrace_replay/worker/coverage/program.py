"""The agent's own code, as opposed to its libraries: its functions, and what is bound to a name."""

import functools
import gc
import inspect
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CellType, CoroutineType, FrameType, FunctionType, GeneratorType, MethodType
from typing import Any

from steptrace.recording.decorators import TARGET
from steptrace.recording.targets import Target
from steptrace_replay.worker.coverage.traps import code_of

_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<")
_NO_RECORDS = (FunctionType, FrameType, CellType, GeneratorType, CoroutineType, list, set, Target)
_LARGEST_RECORD = 30
_OURS = ("steptrace", "steptrace_replay", "steptrace_analysis", "__main__")


def is_library(file: str, module: str) -> bool:
    installed = file.startswith(_LIBRARIES) or "site-packages" in file
    return installed or module.partition(".")[0] in _OURS


def target_behind(thing: Any) -> Target | None:
    """What one of the SDK's decorators was told, if calling ``thing`` goes through it."""
    function = _bare(thing)
    return vars(function).get(TARGET) if type(function) is FunctionType else None


def tool_behind(thing: Any) -> Target | None:
    target = target_behind(thing)
    return target if target is not None and target.hook == "tool" else None


def place_of(function: FunctionType) -> str:
    code = code_of(function)
    return f"{code.co_name} ({Path(code.co_filename).name}:{code.co_firstlineno})"


def _bare(thing: Any) -> Any:
    while issubclass(type(thing), functools.partial | MethodType | staticmethod | classmethod):
        thing = thing.func if isinstance(thing, functools.partial) else thing.__func__
    return thing


class Program:
    """Objects are looked at by their type alone, since asking a lazy proxy anything wakes it."""

    def __init__(self, agent: str) -> None:
        self._package = agent.rpartition(":")[0].partition(".")[0]
        self._frozen: list[Any] = []
        self._frozen_functions: list[FunctionType] = []

    def freeze(self) -> None:
        """``gc.freeze``, which would otherwise hide from this class all that exists so far."""
        self._frozen_functions = self.functions()
        self._frozen += gc.get_objects()
        gc.freeze()

    def owns(self, thing: Any) -> bool:
        # Another thread's garbage collection may have emptied a dead function.
        if type(thing) is not FunctionType or getattr(thing, "__globals__", None) is None:
            return False
        module = str(thing.__globals__.get("__name__"))
        file = code_of(thing).co_filename
        return module.partition(".")[0] == self._package or not is_library(file, module)

    def functions(self) -> list[FunctionType]:
        """The agent's own, and the wrappers that ``@steptrace.tool`` made."""
        found = (thing for thing in gc.get_objects() if type(thing) is FunctionType)
        return self._frozen_functions + [f for f in found if self.owns(f) or tool_behind(f)]

    def tools(self) -> list[Target]:
        return [target for function in self.functions() if (target := tool_behind(function))]

    def body_of(self, thing: Any) -> FunctionType | None:
        """The agent's own function under any decorators."""
        function = _bare(thing)
        with suppress(Exception):
            function = _bare(inspect.unwrap(function)) if callable(function) else function
        return function if self.owns(function) else None

    def bound_to(self, name: str) -> Iterator[Any]:
        """What a dispatcher could find under a tool's name: in a table, or in a tool object."""
        for thing in (*self._frozen, *gc.get_objects()):
            kind = type(thing)
            if issubclass(kind, dict) and (entry := dict.get(thing, name)) is not None:
                yield from _functions_among([entry, *_parts_of(entry)])
            elif issubclass(kind, type):
                stated = vars(thing).get("name")
                if thing.__name__ == name or (type(stated) is str and stated == name):
                    yield from _actions_of(thing)
            elif kind not in _NO_RECORDS:
                parts = _parts_of(thing)
                if any(type(part) is str and part == name for part in parts):
                    yield from (*_functions_among(parts), *_actions_of(kind))

    def has_class(self, name: str) -> bool:
        classes = (t for t in (*self._frozen, *gc.get_objects()) if issubclass(type(t), type))
        return any(kind.__name__ == name for kind in classes)


def _parts_of(record: Any) -> list[Any]:
    """The members of a small record, such as a function beside its name and its schema."""
    if type(record) in (dict, tuple) and len(record) > _LARGEST_RECORD:
        return []
    is_class_body = type(record) is dict and "__module__" in record
    return [] if is_class_body or type(record) in _NO_RECORDS else gc.get_referents(record)


def _functions_among(things: list[Any]) -> list[Any]:
    return [thing for thing in things if type(_bare(thing)) is FunctionType]


def _actions_of(kind: type) -> list[Any]:
    bases = kind.__mro__ or ()  # A class that is being collected has none.
    methods = [m for base in bases for key, m in vars(base).items() if _is_action(key)]
    return _functions_among(methods)


def _is_action(method: str) -> bool:
    verbs: tuple[str, ...] = (
        "run",
        "arun",
        "call",
        "invoke",
        "ainvoke",
        "execute",
        "stream",
        "forward",
        "handle",
    )
    verbs += ("apply", "send", "process", "perform")
    return method.lstrip("_").startswith(verbs)
