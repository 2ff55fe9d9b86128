"""Any importable file, as chunks of source records. The format is told from the content."""

import lzma
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import IO

from steptrace.text import encoding_of
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.records import Record
from steptrace_collector.events.errors import quoted
from steptrace_collector.events.identity import Occurrences
from steptrace_collector.events.notation import PLAIN, Notation
from steptrace_collector.importers.envelopes import is_envelope, is_foreign, unwrapped
from steptrace_collector.importers.formats import decode_item
from steptrace_collector.importers.items import Item, UnknownFormatError
from steptrace_collector.importers.json_items import json_items
from steptrace_collector.importers.parquet import parquet_items
from steptrace_collector.importers.protobuf import is_protobuf, protobuf_items
from steptrace_collector.importers.sources import Source, as_lines, open_source, peek
from steptrace_collector.importers.spreadsheets import find_header, table_items
from steptrace_collector.limits import MAX_DEPTH

CHUNK_RECORDS = 5000
CHUNK_BYTES = 4 * 2**20

_HEAD_BYTES = 2**16
_JSON_START = re.compile(r"[\s\ufeff\x1e]*(\{|\[\s*[{\[\]])")
_JSON_FURTHER_DOWN = re.compile(r'^(\[\s*)?\{\s*"', re.MULTILINE)
_DATA_SUFFIX = re.compile(r"\.(jsonl|ndjson|log|csv|tsv|parquet|pb)(\.\w+)?$", re.IGNORECASE)
_CONTAINERS = {
    b"PK\x03\x04": "it is a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "it is a workbook; save the sheet as CSV",
    b"\x28\xb5\x2f\xfd": "it is compressed with zstd; use `zstd -dc FILE | steptrace import -`",
}


@dataclass(frozen=True, slots=True)
class FileProblem:
    file: str
    cause: str
    line: int | None = None
    item: int | None = None
    """The place in an array, or the row of a Parquet file, from 1."""

    def __str__(self) -> str:
        line = f", line {self.line}" if self.line else ""
        item = f", item {self.item}" if self.item else ""
        return f"{self.file}{line}{item}: {self.cause}"


@dataclass(slots=True)
class Chunk:
    records: list[Record] = field(default_factory=list)
    problems: list[FileProblem] = field(default_factory=list)
    bytes_read: int = 0
    """How much of the file, as stored, has been read so far."""
    skipped: bool = False
    """The file was found in a folder, and is not meant for import."""


def read_source(
    source: Source, *, notation: Notation = PLAIN, encoding: str | None = None
) -> Iterator[Chunk]:
    """Never raises for bad input: what cannot be read is a problem, and the rest is kept."""
    chunk, size = Chunk(), 0
    occurrences = Occurrences()
    try:
        with open_source(source) as (raw, content):
            for item in _items(source, content, notation, encoding):
                _add(chunk, source, item, notation, occurrences)
                size += item.size
                if size >= CHUNK_BYTES or len(chunk.records) + len(chunk.problems) >= CHUNK_RECORDS:
                    chunk.bytes_read = raw.tell()
                    yield chunk
                    chunk, size = Chunk(), 0
    except BadInputError as error:
        if isinstance(error, UnknownFormatError) and not _is_meant_as_data(source):
            chunk.skipped = True
        else:
            chunk.problems.append(FileProblem(source.name, str(error)))
    except (OSError, EOFError, zlib.error, lzma.LZMAError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        chunk.problems.append(FileProblem(source.name, cause))
    chunk.bytes_read = source.size or 0
    yield chunk


def _is_meant_as_data(source: Source) -> bool:
    return not source.in_folder or bool(_DATA_SUFFIX.search(source.name))


def _add(
    chunk: Chunk, source: Source, item: Item, notation: Notation, occurrences: Occurrences
) -> None:
    try:
        decoded = decode_item(item, notation, occurrences)
        chunk.records += decoded.records
        causes = [f"record {bad['position'] + 1}: {bad['reason']}" for bad in decoded.rejected]
    except BadInputError as error:
        causes = [str(error)]
    except RecursionError:
        causes = [f"it is nested too deeply: keep to {MAX_DEPTH} levels"]
    chunk.problems += [FileProblem(source.name, cause, item.line, item.index) for cause in causes]


def _items(
    source: Source, content: IO[bytes], notation: Notation, encoding: str | None
) -> Iterator[Item]:
    head = peek(content, _HEAD_BYTES)
    if head.startswith(b"PAR1"):
        yield from unwrapped(parquet_items(content))
        return
    if is_protobuf(head):
        yield from protobuf_items(content)
        return
    for magic, advice in _CONTAINERS.items():
        if head.startswith(magic):
            raise UnknownFormatError(advice)
    if head[257:262] == b"ustar":
        raise UnknownFormatError("it is a tar archive; unpack it, and import the folder")
    if not encoding or encoding_of(head) != "utf-8":  # A byte order mark outweighs --encoding.
        encoding = encoding_of(head)
    start = re.sub("\r\n?", "\n", head.decode(encoding, "replace"))
    as_json = _JSON_START.match(start)
    header = None if as_json else find_header(start)
    if not as_json and _is_meant_as_data(source):
        # A log may open with a banner. A README's examples, though, are not data.
        as_json = _JSON_FURTHER_DOWN.search(start)
    with as_lines(content, encoding) as text:
        if header:
            yield from table_items(text, header, notation)
        elif as_json:
            items = unwrapped(json_items(text, is_envelope))
            first = list(islice(items, 2))
            if (
                source.in_folder
                and len(first) == 1
                and not first[0].envelope
                and is_foreign(first[0].value)
            ):
                raise UnknownFormatError("it holds one JSON object, which has no task_id")
            yield from chain(first, items)
        elif start.strip():
            raise UnknownFormatError(
                f"it starts with {quoted(start[:60])}, which is not JSON, JSON Lines, Parquet,"
                " OTLP, or CSV with a task_id, run_id or trace_id column"
            )
