"""Wrapping a method that a framework has each kind of tool override."""

from collections.abc import Callable
from typing import Any


def wrap_overrides(base: Any, method: str, wrap: Callable[[Any], Any]) -> None:
    """In every class that is derived from ``base`` later, a mixin's method included."""

    def derived(kind: Any, /, **options: Any) -> None:
        super(base, kind).__init_subclass__(**options)
        if (found := getattr(kind, method)) not in done:
            setattr(kind, method, wrap(found))
            done.add(getattr(kind, method))

    done = {getattr(base, method)}
    base.__init_subclass__ = classmethod(derived)
