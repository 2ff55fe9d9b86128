"""What the store needs from a database engine. Everything else is written once, above this."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import sqlalchemy as sa


@dataclass(frozen=True)
class Append:
    table: sa.Table
    rows: pa.Table


@dataclass(frozen=True)
class Remove:
    table: sa.Table
    where: sa.ColumnElement[bool]


@dataclass(frozen=True)
class Put:
    """Rows that take the place of those with the same key. For small tables with one key column."""

    table: sa.Table
    rows: pa.Table
    once: str | None = None
    """Of the writers that give the same text, only the first has any effect."""


@dataclass(frozen=True)
class Replace:
    """All derived rows of these ids, in a shared engine. For each id the highest turn counts."""

    ids: Collection[str]
    turn: int
    rows: Mapping[sa.Table, pa.Table]


@dataclass(frozen=True)
class Erase:
    """Delete what earlier turns wrote for these ids, which has been replaced but may be on disk."""

    ids: Collection[str]
    before_turn: int


@dataclass(frozen=True)
class Create:
    table: sa.Table


@dataclass(frozen=True)
class Drop:
    table: sa.Table


Change = Append | Remove | Put | Replace | Erase | Create | Drop


class Engine(Protocol):
    """Safe to use from any thread. A failure that may pass raises ``UnavailableError``."""

    name: str
    """Where the data is, for people. It holds no credentials."""

    is_shared: bool
    """Other processes may be writing. Such an engine has neither transactions nor snapshots."""

    def query(self, statement: sa.SelectBase, *, patient: bool = False) -> list[dict[str, Any]]:
        """The rows of a query, with times as text. Unless ``patient``, it has a time limit."""

    def fetch(self, statement: sa.SelectBase) -> pa.Table:
        """A patient query's rows as they are, for results too large to turn into dictionaries."""

    def snapshot(self) -> AbstractContextManager[None]:
        """Inside it, this thread's queries all see the same data."""

    def write(self, changes: Sequence[Change]) -> None:
        """Make the changes in order. On return they are on disk."""

    def next_turn(self) -> int:
        """For a ``Replace``: take it after choosing the batches, and before reading any record.

        A writer with the same turn or a higher one then reads all that was stored before this call.
        """

    def backup(self, path: Path) -> None:
        """Write a consistent copy to a new file, while reads and writes go on."""

    def table_names(self) -> set[str]: ...

    def size_bytes(self) -> int | None: ...

    def close(self) -> None: ...
