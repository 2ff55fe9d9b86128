"""What makes an export a safe move: its counts, and how far an import of it has come.

Each is a small file beside the export.
"""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, cast

import msgspec

from steptrace.times import from_iso, to_iso
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.records import Record
from steptrace_analysis.contract.service import Selection, Service
from steptrace_collector.importers.sources import Source

_EVERY_ORIGIN = "origin:*"
_FIGURES = ("tasks", "steps", "model_calls", "tool_calls", "input_tokens", "output_tokens")
"""Those that depend neither on prices nor on the time of asking."""


class Census(msgspec.Struct):
    """The tasks that started in a period."""

    since: str | None
    until: str | None
    figures: dict[str, int]


class Counts(msgspec.Struct):
    format: Literal[1]
    records: int
    census: Census | None
    """``None`` when the tasks changed while they were exported."""


class Verified(msgspec.Struct):
    file: str
    expected: dict[str, int]
    found: dict[str, int]

    @property
    def is_complete(self) -> bool:
        return all(self.found[name] >= number for name, number in self.expected.items())

    def sentence(self) -> str:
        counts = ", ".join(
            f"{self.found[name]:,}{f' of {number:,}' * (self.found[name] != number)} "
            + name.replace("_", " ")
            for name, number in self.expected.items()
        )
        if not self.is_complete:
            return f"{self.file} has not arrived whole: {counts}. Copy it and import it again."
        if self.found != self.expected:
            return (
                f"All records of {self.file} were stored. The database has other data of the same "
                f"period, so the other counts are only lower bounds: {counts}."
            )
        return f"Verified against the export: {counts}."


class _Progress(msgspec.Struct):
    database: str
    file_version: tuple[int, int]
    records: int


def take_census(service: Service, since: str | None = None, until: str | None = None) -> Census:
    stats = service.stats(Selection(_EVERY_ORIGIN, since, until))
    last = stats["last_started_at"]
    return Census(
        since=stats["first_started_at"],
        until=last and to_iso(from_iso(last) + timedelta(microseconds=1)),
        figures={name: cast("dict[str, Any]", stats)[name] or 0 for name in _FIGURES},
    )


def write_counts(export: str, counts: Counts | None) -> None:
    """``None`` only removes those of an earlier export with this name."""
    path = Path(f"{export}.counts")
    try:
        path.unlink(missing_ok=True)
        if counts:
            path.write_bytes(msgspec.json.format(msgspec.json.encode(counts)) + b"\n")
    except OSError as error:
        raise BadInputError(f"could not write {path}: {error.strerror}") from None


class Move:
    """The import of an export that has counts. It goes on from where an earlier one stopped."""

    def __init__(self, service: Service, file: str, counts: Counts) -> None:
        self._service, self._file, self._counts = service, file, counts
        self._path = Path(f"{file}.progress")
        self._read = 0
        stat = Path(file).stat()
        self._progress = _Progress(
            service.status()["database"], (stat.st_size, stat.st_mtime_ns), 0
        )
        with suppress(OSError, msgspec.DecodeError):
            earlier = msgspec.json.decode(self._path.read_bytes(), type=_Progress)
            if msgspec.structs.replace(earlier, records=0) == self._progress:
                self._progress = earlier
        self.stored_earlier = self._progress.records

    @classmethod
    def of(cls, service: Service, source: Source) -> "Move | None":
        path = Path(f"{source.name}.counts")
        if source.size is None or not path.is_file():
            return None
        try:
            counts = msgspec.json.decode(path.read_bytes(), type=Counts)
        except (OSError, UnicodeError, msgspec.DecodeError) as error:
            raise BadInputError(
                f"could not read {path} ({error}); copy it again, or remove it to import unverified"
            ) from None
        if counts.census and not counts.census.figures.keys() <= set(_FIGURES):
            raise BadInputError(f"{path} has counts that are not known here; upgrade steptrace")
        return cls(service, source.name, counts)

    def add_records(self, records: list[Record]) -> None:
        """All of the file's records, in order."""
        new = records[max(self.stored_earlier - self._read, 0) :]
        self._read += len(records)
        if new:
            self._service.add_records(new)
            self._progress.records = self._read
            with suppress(OSError):  # Without it the next import starts over, which is harmless.
                self._path.write_bytes(msgspec.json.encode(self._progress))

    def finish(self) -> Verified:
        expected = {"records": self._counts.records}
        found = {"records": min(self._read, self._service.status()["records"])}
        if census := self._counts.census:
            expected |= census.figures
            found |= take_census(self._service, census.since, census.until).figures
        with suppress(OSError):
            self._path.unlink()
        return Verified(self._file, expected, found)
