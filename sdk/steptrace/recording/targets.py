"""A decorated function, and the naming of its arguments."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from steptrace.event.step import Hook


@dataclass(frozen=True)
class Target:
    """A decorated function, and what its decorator was told."""

    function: Callable[..., Any]
    signature: inspect.Signature | None
    hook: Hook
    name: str
    ignore: frozenset[str]
    fields: dict[str, Any]

    def bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], *, defaults: bool = True
    ) -> dict[str, Any]:
        """Arguments by name, without ``self``."""
        named = self._bind_usual(args, kwargs) if defaults else None
        if named is None:
            named = self._bind_any(args, kwargs, defaults)
        for name in self._left_out:
            named.pop(name, None)
        return named

    @cached_property
    def _left_out(self) -> frozenset[str]:
        first = next(iter(self.signature.parameters), None) if self.signature else None
        return self.ignore | ({first} if first in ("self", "cls") else set())

    @cached_property
    def _defaults(self) -> dict[str, Any] | None:
        """Of a function whose every parameter can be given by position and by name."""
        parameters = self.signature.parameters.values() if self.signature else None
        if parameters is None or any(p.kind is not p.POSITIONAL_OR_KEYWORD for p in parameters):
            return None
        return {parameter.name: parameter.default for parameter in parameters}

    def _bind_usual(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        """A valid call of such a function, several times faster than ``inspect`` binds it."""
        if (defaults := self._defaults) is None:
            return None
        given = dict(zip(defaults, args, strict=False), **kwargs)
        named = defaults | given
        if len(given) != len(args) + len(kwargs) or len(named) != len(defaults):
            return None
        for value in named.values():
            if value is inspect.Parameter.empty:
                return None
        return named

    def _bind_any(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], defaults: bool
    ) -> dict[str, Any]:
        parameters = self.signature.parameters if self.signature else {}
        try:
            bound = self.signature.bind(*args, **kwargs) if self.signature else None
        except TypeError:  # Models make up arguments. The call will fail, and is worth recording.
            bound = None
        if bound is None:
            named = dict(zip(parameters, args, strict=False)) | kwargs
            if extra := args[len(parameters) :]:
                named["*"] = extra
        else:
            if defaults:
                bound.apply_defaults()
            named = dict(bound.arguments)
            last = next(reversed(list(parameters.values())), None)
            if last is not None and last.kind is last.VAR_KEYWORD:
                named.update(named.pop(last.name, {}))
        return named
