"""The tools that the frameworks' hooks answer, or that a framework answers itself."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

Entry = tuple[str, list[Any]]
"""A tool's name, and the functions that its hook stands in for."""

names: set[str] = set()
"""For tools that are known only as a run offers them."""
_tracked: list[tuple[Any, Callable[[Any], Iterable[Entry]]]] = []


def track(kind: Any, describe: Callable[[Any], Iterable[Entry]]) -> None:
    """Remember each instance of a class. It is described late, since tools can be renamed."""
    create = kind.__init__

    @functools.wraps(create)
    def create_tracked(instance: Any, *args: Any, **kwargs: Any) -> None:
        create(instance, *args, **kwargs)
        _tracked.append((instance, describe))

    kind.__init__ = create_tracked


def tool_named(name: str) -> list[Any] | None:
    """The tool's functions, as far as they are known, or ``None`` if no hook covers it."""
    entries = (entry for instance, describe in _tracked for entry in describe(instance))
    found = [functions for known, functions in entries if known == name]
    return [f for functions in found for f in functions] if found or name in names else None
