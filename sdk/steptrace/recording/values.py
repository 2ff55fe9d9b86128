"""Any Python value as JSON: a copy taken now, the same in every process, and never an error."""

import base64
import dataclasses
import math
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, MappingView, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import ModuleType
from typing import Any
from uuid import UUID

from steptrace.hashing import canonical_json

TypeNote = list[Any]
"""``[path, tag]``: what the JSON value at that path was. Inner values are noted first."""

_MAX_DEPTH = 60
# Attributes of ordinary objects lead to clients, pools and from there to the whole heap.
_MAX_OBJECT_DEPTH = 6
_MAX_INT_BITS = 14_000  # Python refuses to write longer integers in decimal.
_CREDENTIAL = re.compile(r"(key|secret|token|password|credentials?|auth|headers)$", re.IGNORECASE)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_SCALARS: list[tuple[type | tuple[type, ...], str, Callable[[Any], Any]]] = [
    (Decimal, "decimal", str),
    (datetime, "datetime", datetime.isoformat),
    (date, "date", date.isoformat),
    (time, "time", time.isoformat),
    (timedelta, "timedelta", timedelta.total_seconds),
    (UUID, "uuid", str),
    (PurePath, "path", str),
    ((bytes, bytearray, memoryview), "bytes", lambda raw: base64.b64encode(raw).decode()),
]


def snapshot(value: Any) -> Any:
    return value if type(value) is str else snapshot_with_types(value)[0]


def snapshot_with_types(value: Any) -> tuple[Any, list[TypeNote]]:
    """The JSON value, and the notes with which replay undoes the conversion."""
    try:
        return _copy_json(value, _MAX_DEPTH), []
    except (TypeError, RuntimeError):
        walk = _Walk()
        return walk.visit(value), walk.notes


def _copy_json(value: Any, depth: int) -> Any:
    """The quick way, for the usual value that is JSON already. Raises for any other."""
    kind = type(value)
    if kind is dict and depth:
        copy = {}
        for key, item in value.items():
            if type(key) is not str:
                raise TypeError
            copy[key] = item if type(item) is str else _copy_json(item, depth - 1)
        return copy
    if kind is list and depth:
        return [item if type(item) is str else _copy_json(item, depth - 1) for item in value]
    if kind is str or kind is bool or value is None:
        return value
    if (kind is int and value.bit_length() < _MAX_INT_BITS) or (
        kind is float and math.isfinite(value)
    ):
        return value
    raise TypeError


class _Walk:
    def __init__(self) -> None:
        self.notes: list[TypeNote] = []
        self._path: list[str | int] = []
        self._open: set[int] = set()
        self._object_depth = 0

    def visit(self, value: Any) -> Any:
        kind = type(value)
        if kind is str or kind is bool or value is None:
            return value
        if kind is int:
            return value if value.bit_length() < _MAX_INT_BITS else self._note("hex", hex(value))
        if kind is float:
            if math.isfinite(value):
                return value
            return self._note("float", canonical_json(value).strip('"'))
        if id(value) in self._open:
            return self._note("opaque", "<cycle>")
        if len(self._path) >= _MAX_DEPTH:
            return self._note("opaque", "<nested too deeply>")
        self._open.add(id(value))
        noted = len(self.notes)
        try:
            return self._convert(value)
        except Exception:  # The value's own methods can raise anything.
            del self.notes[noted:]
            return self._note("opaque", f"<{kind.__name__}>")
        finally:
            self._open.discard(id(value))

    def _note(self, tag: str, converted: Any) -> Any:
        self.notes.append([self._path.copy(), tag])
        return converted

    def _child(self, key: str | int, value: Any) -> Any:
        if type(value) is str:
            return value
        self._path.append(key)
        try:
            return self.visit(value)
        finally:
            self._path.pop()

    def _convert(self, value: Any) -> Any:
        if isinstance(value, dict | Mapping):
            return self._mapping(value)
        if isinstance(value, tuple):
            items = [self._child(index, item) for index, item in enumerate(value)]
            return self._note("tuple", items)
        if isinstance(value, Set):
            ordered = sorted(value, key=lambda item: canonical_json(snapshot(item)))
            return self._note("set", [self._child(i, item) for i, item in enumerate(ordered)])
        if isinstance(value, list | deque | range | MappingView):
            return [self._child(index, item) for index, item in enumerate(list(value))]  # type: ignore[arg-type]
        if isinstance(value, Enum):
            return self.visit(value.value)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, int | float):
            return self.visit(int(value) if isinstance(value, int) else float(value))
        for kinds, tag, write in _SCALARS:
            if isinstance(value, kinds):
                return self._note(tag, write(value))
        return self._object(value)

    def _mapping(self, mapping: Mapping[Any, Any]) -> Any:
        items = list(mapping.items())
        if all(type(key) is str for key, _ in items):
            return {key: self._child(key, item) for key, item in items}
        keys = [snapshot(key) for key, _ in items]
        names = [key if isinstance(key, str) else canonical_json(key) for key in keys]
        if len(set(names)) < len(names):  # 1 and "1"
            names = [repr(key) for key, _ in items]
        copy = {name: self._child(name, item) for name, (_, item) in zip(names, items, strict=True)}
        return self._note("int_keys", copy) if all(type(key) is int for key in keys) else copy

    def _object(self, value: Any) -> Any:
        kind = type(value)
        tag = f"object:{kind.__name__}"
        if isinstance(value, type | ModuleType) or hasattr(value, "__code__"):
            return self._note("opaque", f"<{value.__name__}>")
        if dataclasses.is_dataclass(kind):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
            return self._note(tag, self._mapping(fields))
        if hasattr(kind, "model_dump"):
            dumped = self.visit(_dump_outer_model(value))
            return self._note(tag, dumped) if isinstance(dumped, dict) else dumped
        if hasattr(kind, "tolist"):  # NumPy's repr leaves out the middle of an array.
            return self.visit(value.tolist())
        if isinstance(value, Iterator) or self._object_depth >= _MAX_OBJECT_DEPTH:
            return self._note("opaque", f"<{kind.__name__}>")
        if hasattr(kind, "to_dict"):
            return self._note(tag, self._mapping(value.to_dict()))
        attributes = _public_attributes(value)
        if not attributes:
            described = _ADDRESS.sub("", repr(value))
            plain = described.startswith("<") and described.endswith(" object>")
            return self._note("opaque", f"<{kind.__name__}>" if plain else described)
        self._object_depth += 1
        try:
            return self._note(tag, self._mapping(attributes))
        finally:
            self._object_depth -= 1


def _dump_outer_model(model: Any) -> Any:
    """A Pydantic model's own dump, with the objects in it left whole so that they are noted."""
    dumped = model.model_dump(by_alias=True, warnings=False)
    if isinstance(dumped, dict):
        for name, field in getattr(type(model), "model_fields", {}).items():
            key = field.serialization_alias or name
            if isinstance(dumped.get(key), dict | list | tuple):
                inner = getattr(model, name)
                if _holds_objects(inner):
                    dumped[key] = inner
    return dumped


def _holds_objects(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_objects, value.values() if isinstance(value, dict) else value))
    return hasattr(type(value), "model_dump") or dataclasses.is_dataclass(value)


def _public_attributes(value: Any) -> dict[str, Any]:
    """An API client passed as an argument must not bring its key into the trace."""
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    return {
        name: "<hidden>" if _CREDENTIAL.search(name) else getattr(value, name)
        for name in names
        if not name.startswith("_") and hasattr(value, name)
    }
