"""Stopping at the entry of a function, however the agent has come by it."""

import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

Check = Callable[[FunctionType, list[Any]], None]
"""Is given the function and its arguments before the body runs, and may end the process."""

_ORIGINAL = "__steptrace_code__"


def _plain(*args: Any, _steptrace_enter: Any, **kwargs: Any) -> Any:
    return _steptrace_enter(args, kwargs)


async def _awaited(*args: Any, _steptrace_enter: Any, **kwargs: Any) -> Any:
    return await _steptrace_enter(args, kwargs)


def _streamed(*args: Any, _steptrace_enter: Any, **kwargs: Any) -> Any:
    return (yield from _steptrace_enter(args, kwargs))


async def _streamed_async(*args: Any, _steptrace_enter: Any, **kwargs: Any) -> Any:
    async for item in _steptrace_enter(args, kwargs):
        yield item


# Frameworks choose how to call a function by its kind, so that has to stay as it is.
_STUBS = (
    (inspect.iscoroutinefunction, _awaited),
    (inspect.isgeneratorfunction, _streamed),
    (inspect.isasyncgenfunction, _streamed_async),
)


def trap(function: FunctionType, check: Check) -> None:
    """Replace the function's code in place, since registries hold the function itself."""
    code = function.__code__
    body = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    body.__kwdefaults__ = function.__kwdefaults__

    def enter(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        check(function, [*args, *kwargs.values()])
        return body(*args, **kwargs)

    stub = next((stub for is_kind, stub in _STUBS if is_kind(body)), _plain)
    vars(function).setdefault("__signature__", inspect.signature(function))
    vars(function)[_ORIGINAL] = code
    function.__kwdefaults__ = {"_steptrace_enter": enter}
    function.__code__ = stub.__code__.replace(co_freevars=code.co_freevars)


def code_of(function: FunctionType) -> CodeType:
    """As it was written, whether or not it has been trapped."""
    code: CodeType = vars(function).get(_ORIGINAL, function.__code__)
    return code
