"""Policy and case files as JSON values that remember their line. Nothing in a file can run.

Plain scalars follow JSON rather than YAML 1.1, so ``no``, ``12:30``, ``007`` and dates stay text.
"""

import difflib
import math
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from steptrace.text import decode

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 120
_MAX_ALIAS_WEIGHT = 5_000_000
"""How much aliases may add: a value weighs its characters, and ``_NODE_WEIGHT`` more."""
_NODE_WEIGHT = 20
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WORDS |= {cased(word): _WORDS[word] for word in _WORDS for cased in (str.upper, str.capitalize)}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,3999})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_SLIPS = {
    "\t": "use spaces in place of tabs",
    "```": "remove the ``` lines",
    "\xa0": "there is a no-break space on this line or the one before",
    "\u3000": "there is a full-width space on this line or the one before",
    " *": "quote text that starts with *",
    "：": "a key needs a plain colon and a space, not ：",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


class FileError(ValueError):
    """The message starts with the file and, where there is one, the line."""


@dataclass(slots=True)
class Node:
    """Each reading method returns that type, or raises a ``FileError`` that names the key."""

    file: str
    line: int
    key: str
    value: "dict[str, Node] | list[Node] | str | int | float | bool | None"
    typed: str = ""
    """A scalar as it was written."""

    def fail(self, problem: str) -> NoReturn:
        raise FileError(f"{self.file}:{self.line}: {problem}")

    def refuse(self, wanted: str) -> NoReturn:
        shapes = {dict: "a mapping", list: "a list", type(None): "empty"}
        found = shapes.get(type(self.value)) or repr(self.typed[:60])
        self.fail(f"{self.key} must be {wanted}, but is {found}")

    def mapping(self, known: Collection[str] | None = None) -> "dict[str, Node]":
        if not isinstance(self.value, dict):
            self.refuse("a mapping of names to values")
        for name, child in self.value.items():
            if known is not None and name not in known:
                child.fail(f"unknown key {name[:60]!r} in {self.key}; {suggest(name, known)}")
        return self.value

    def items(self) -> "list[Node]":
        """A single value stands for a list of one."""
        if self.value is None:
            self.refuse("a list")
        return self.value if isinstance(self.value, list) else [self]

    def text(self) -> str:
        """A number, too, is taken as it was typed."""
        if isinstance(self.value, dict | list) or self.value in (None, ""):
            self.refuse("text")
        return self.typed

    def texts(self) -> tuple[str, ...]:
        return tuple(item.text() for item in self.items())

    def choice(self, choices: Collection[str]) -> str:
        if self.text() not in choices:
            self.fail(f"{self.key} cannot be {self.typed[:60]!r}; {suggest(self.typed, choices)}")
        return self.typed

    def flag(self) -> bool:
        if not isinstance(self.value, bool):
            self.refuse("true or false")
        return self.value

    def whole(self, least: int = 0) -> int:
        if type(self.value) is not int or self.value < least:
            self.refuse(f"a whole number of at least {least}")
        return self.value

    def amount(self) -> float:
        value = self.value
        if not isinstance(value, int | float) or isinstance(value, bool) or not 0 <= value < 1e15:
            self.refuse("a number of at least 0")
        return float(value)

    def json(self) -> Any:
        if isinstance(self.value, dict):
            return {name: child.json() for name, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.json() for child in self.value]
        return self.value


def suggest(word: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(word[:60], choices, n=1, cutoff=0.75)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(choices)}"


def scalar(typed: str) -> str | int | float | bool | None:
    """What an unquoted scalar means."""
    if typed in _WORDS:
        return _WORDS[typed]
    if not (number := _NUMBER.fullmatch(typed)):
        return typed
    if number.lastindex is None:
        return int(typed)
    return float(typed) if math.isfinite(float(typed)) else typed


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        with Path(path).open("rb") as file:
            return decode(_within_limit(file.read(MAX_BYTES + 1), str(path)))
    except OSError as error:
        raise FileError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FileError(f"{path}:{line}: is not UTF-8; save it with that encoding") from None


def _within_limit(raw: bytes, file: str) -> bytes:
    if len(raw) > MAX_BYTES:
        raise FileError(f"{file}: is over the limit of {MAX_BYTES >> 20} MiB")
    return raw


def parse(text: str, file: str) -> list[Node]:
    """The documents that are not empty."""
    try:
        import yaml
    except ImportError:
        raise FileError(f"{file}: needs PyYAML; pip install 'steptrace-sdk[policy]'") from None

    class Untagged(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
        def resolve(self, *_: Any) -> str:
            return ""  # So that only a tag which the file states is seen as one.

    raw = _within_limit(_SURROGATE.sub("\ufffd", text[: MAX_BYTES + 1]).encode(), file)
    reader = _Reader(file)
    try:
        roots = yaml.compose_all(raw, Untagged)
        documents = [reader.read(root, "the file", root, ()) for root in roots]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        near = "\n".join(text.split("\n", line)[max(line - 2, 0) : line])
        hints = "".join(f"; {hint}" for sign, hint in _SLIPS.items() if sign in near)
        raise FileError(f"{file}:{line}: is not valid YAML: {error.problem}{hints}") from None
    except yaml.reader.ReaderError as error:
        line = raw.count(b"\n", 0, error.position) + 1
        raise FileError(f"{file}:{line}: is not valid YAML: {error.reason}") from None
    except UnicodeDecodeError:  # From a percent escape in a tag.
        raise FileError(f"{file}: holds a tag that is not valid; remove it") from None
    except RecursionError:
        raise FileError(f"{file}: is nested more than {MAX_DEPTH} levels deep") from None
    return [document for document in documents if document.value is not None]


@dataclass(slots=True)
class _Reader:
    """Turns PyYAML's nodes into ours, writing aliases out."""

    file: str
    seen: set[Any] = field(default_factory=set)
    alias_weight: int = 0

    def read(self, source: Any, key: str, place: Any, above: tuple[Any, ...]) -> Node:
        """A value is known by its key, and by the line of ``place``, which is that key."""
        node = Node(self.file, place.start_mark.line + 1, key, None)
        if source.tag:
            node.fail(f"tags such as {source.tag[:60]!r} are not read; write a plain value")
        if len(above) > MAX_DEPTH:
            node.fail(f"is nested more than {MAX_DEPTH} levels deep")
        if source in self.seen:
            if source in above:
                node.fail("an alias names nothing that is complete by now; write the value out")
            self.alias_weight += _NODE_WEIGHT + len(source.value)
            if self.alias_weight > _MAX_ALIAS_WEIGHT:
                node.fail("aliases repeat too much; write the values out, or use fewer")
        self.seen.add(source)
        if source.id == "scalar":
            node.typed = source.value
            node.value = source.value if source.style else scalar(source.value)
        elif source.id == "sequence":
            node.value = [self.read(item, key, item, (*above, source)) for item in source.value]
        else:
            node.value = self._members(source, key, (*above, source))
        return node

    def _members(self, source: Any, key: str, above: tuple[Any, ...]) -> dict[str, Node]:
        members: dict[str, Node] = {}
        for label, value in source.value:
            name = self.read(label, key, label, above)
            if isinstance(name.value, dict | list):
                name.fail("a key must be text; quote it")
            if name.typed in members:
                name.fail(f"{name.typed[:60]!r} is already set on line {members[name.typed].line}")
            members[name.typed] = self.read(value, name.typed[:60], label, above)
        if any(label.value == "<<" and not label.style for label, _ in source.value):
            for merged in members.pop("<<").items():
                for name_there, child in merged.mapping().items():
                    members.setdefault(name_there, child)  # The mapping's own keys win.
        return members
