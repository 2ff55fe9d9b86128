"""Parquet files of step events, transcripts or exported records."""

import math
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.jsontext import clean, loads
from steptrace_collector.events.decode import Unreadable
from steptrace_collector.events.steps import field_named
from steptrace_collector.exporting.archive import MARKER
from steptrace_collector.importers.items import Item
from steptrace_collector.importers.spreadsheets import cell_value

_BATCH_BYTES = 4 * 2**20


def parquet_items(stream: IO[bytes]) -> Iterator[Item]:
    index = 0
    try:
        file = pq.ParquetFile(
            stream, buffer_size=2**20, pre_buffer=False, arrow_extensions_enabled=True
        )
        as_json = {field.name for field in file.schema_arrow if isinstance(field.type, pa.JsonType)}
        if MARKER in file.schema_arrow.names:
            as_json.add("body")
        for batch in _batches(file):
            size = batch.nbytes // max(1, batch.num_rows)
            for row in batch.to_pylist(maps_as_pydicts="lossy"):
                index += 1
                yield Item(_event(row, as_json), size, index=index)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise BadInputError(f"the Parquet file cannot be read after row {index}: {error}") from None


def _batches(file: Any) -> Iterator[Any]:
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        rows = _BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)
        yield from file.iter_batches(min(max(rows, 1), 1000), [number], use_threads=False)


def _event(row: dict[str, Any], as_json: set[str]) -> Any:
    event = {}
    for column, value in row.items():
        # pandas writes NaN for a missing value, and its row numbers as a column.
        if value is None or value != value or column.startswith("__index_level_"):
            continue
        if not isinstance(value, str):
            event[column] = _plain(value)
        elif column not in as_json:
            event[column] = cell_value(field_named(column), value)
        else:
            try:
                event[column] = loads(value)
            except ValueError as error:
                return Unreadable(f"{column} is not valid JSON: {error}")
    return event


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        # A struct has the members of every row. Those that this row lacks would change its hash.
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value / timedelta(milliseconds=1)
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.hex()
    if isinstance(value, float) and not math.isfinite(value):
        return clean(value)
    return value if isinstance(value, str | int | float | None) else str(value)
