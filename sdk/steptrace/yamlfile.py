"""Policy and case files as JSON values that remember their line. Nothing in a file can run.

Plain scalars follow JSON rather than YAML 1.1, so ``no``, ``12:30``, ``007`` and dates stay text.
"""

import difflib
import math
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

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
    weight: int = _NODE_WEIGHT
    height: int = 0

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
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FileError(f"{path}: cannot be read: {error.strerror}") from None
    return decode(raw, str(path))


def decode(raw: bytes, file: str) -> str:
    if len(raw) > MAX_BYTES:
        raise FileError(f"{file}: is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise FileError(f"{file}:{line}: is not UTF-8; save it with that encoding") from None


def parse(text: str, file: str) -> list[Node]:
    """The documents that are not empty."""
    try:
        import yaml
    except ImportError:
        raise FileError(f"{file}: needs PyYAML; pip install 'steptrace-sdk[policy]'") from None
    raw = _SURROGATE.sub("\ufffd", text[: MAX_BYTES + 1]).encode()
    decode(raw, file)
    builder = _Builder(file)
    try:
        # Events come from a loop, whereas PyYAML's own loaders recurse and expand merges.
        for event in yaml.parse(raw, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            builder.take(event)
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
    return [document for document in builder.documents if document.value is not None]


@dataclass(slots=True)
class _Open:
    node: Node
    anchor: str | None
    key: Node | None = None
    """In a mapping, the key that waits for its value."""
    merges: bool = False
    """It has an unquoted ``<<``."""


class _Builder:
    def __init__(self, file: str) -> None:
        self.documents: list[Node] = []
        self._file = file
        self._open: list[_Open] = []
        self._anchors: dict[str, Node] = {}
        self._alias_weight = 0

    def take(self, event: Any) -> None:
        kind = type(event).__name__.removesuffix("Event")
        if kind in ("MappingEnd", "SequenceEnd"):
            ended = self._open.pop()
            self._add(_merged(ended.node) if ended.merges else ended.node, ended.anchor)
        if kind not in ("Scalar", "Alias", "MappingStart", "SequenceStart"):
            return
        node = Node(self._file, event.start_mark.line + 1, "the file", None)
        if self._open:  # A value is known by its key, and by that key's line.
            parent = self._open[-1]
            node.key = parent.key.typed[:60] if parent.key else parent.node.key
            node.line = parent.key.line if parent.key else node.line
        if getattr(event, "tag", None):
            node.fail(f"tags such as {event.tag[:60]!r} are not read; write a plain value")
        if kind == "Scalar":
            node.typed = event.value
            node.value = event.value if event.style else scalar(event.value)
            node.weight += len(event.value)
            if event.value == "<<" and not event.style and self._open and not self._open[-1].key:
                self._open[-1].merges = True
            self._add(node, event.anchor)
        elif kind == "Alias":
            self._add(self._aliased(node, event.anchor), None)
        else:
            node.value = {} if kind == "MappingStart" else []
            self._open.append(_Open(node, event.anchor))
        if len(self._open) + node.height > MAX_DEPTH:
            node.fail(f"is nested more than {MAX_DEPTH} levels deep")

    def _aliased(self, node: Node, anchor: str) -> Node:
        if (named := self._anchors.get(anchor)) is None:
            node.fail(
                f"*{anchor[:60]} names nothing that is complete by now; quote it if it is text"
            )
        self._alias_weight += named.weight
        if self._alias_weight > _MAX_ALIAS_WEIGHT:
            node.fail("aliases repeat too much; write the values out, or use fewer")
        node.value, node.typed = named.value, named.typed
        node.weight, node.height = named.weight, named.height
        return node

    def _add(self, node: Node, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = node
        if not self._open:
            self.documents.append(node)
            return
        parent = self._open[-1]
        parent.node.weight += node.weight
        parent.node.height = max(parent.node.height, node.height + 1)
        members = parent.node.value
        if isinstance(members, list):
            members.append(node)
        elif parent.key is None:
            if isinstance(node.value, dict | list):
                node.fail("a key must be text; quote it")
            parent.key = node
        elif isinstance(members, dict):
            name = parent.key.typed
            if name in members:
                node.fail(f"{name[:60]!r} is already set on line {members[name].line}")
            members[name], parent.key = node, None


def _merged(node: Node) -> Node:
    """Apply ``<<: *other``, where the mapping's own keys win."""
    if isinstance(node.value, dict):
        for source in node.value.pop("<<").items():
            for name, child in source.mapping().items():
                node.value.setdefault(name, child)
    return node
