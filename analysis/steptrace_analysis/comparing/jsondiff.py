"""Where two JSON values differ."""

from collections.abc import Iterator
from typing import Any, NotRequired

from typing_extensions import TypedDict

from steptrace.hashing import canonical_json


class Change(TypedDict):
    """``before`` is absent for something added, and ``after`` for something removed."""

    path: str
    """Such as ``items[3].sku``; empty for the value as a whole."""
    before: NotRequired[Any]
    after: NotRequired[Any]


def diff_values(before: Any, after: Any) -> list[Change]:
    """Every differing leaf. Like the arguments hash, it takes ``129`` and ``129.0`` as equal."""
    return list(_changes(before, after, ""))


def _changes(before: Any, after: Any, path: str) -> Iterator[Change]:
    if isinstance(before, dict) and isinstance(after, dict):
        paths = {key: f"{path}.{key}" if path else key for key in before | after}
        yield from _member_changes(before, after, paths)
    elif isinstance(before, list) and isinstance(after, list):
        paths = {index: f"{path}[{index}]" for index in range(max(len(before), len(after)))}
        yield from _member_changes(dict(enumerate(before)), dict(enumerate(after)), paths)
    elif canonical_json(before) != canonical_json(after):
        yield Change(path=path, before=before, after=after)


def _member_changes(
    before: dict[Any, Any], after: dict[Any, Any], paths: dict[Any, str]
) -> Iterator[Change]:
    for key, path in paths.items():
        if key not in after:
            yield Change(path=path, before=before[key])
        elif key not in before:
            yield Change(path=path, after=after[key])
        else:
            yield from _changes(before[key], after[key], path)
