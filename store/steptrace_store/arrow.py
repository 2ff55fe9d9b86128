"""Rows to Arrow tables and back. Outside the store a time is text, inside it is a timestamp."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

_TYPES = (
    (sa.BigInteger, pa.int64()),
    (sa.Double, pa.float64()),
    (sa.Boolean, pa.bool_()),
    (sa.DateTime, pa.timestamp("us")),
    (sa.ARRAY, pa.list_(pa.string())),
)


@cache
def schema_of(table: sa.Table) -> pa.Schema:
    return pa.schema(
        (
            column.name,
            next((arrow for sql, arrow in _TYPES if isinstance(column.type, sql)), pa.string()),
        )
        for column in table.columns
    )


def to_arrow(table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """A column that a row lacks is null, and a key that is no column is ignored."""
    schema = schema_of(table)
    times = {field.name for field in schema if pa.types.is_timestamp(field.type)}
    given = pa.struct(
        field.with_type(pa.string()) if field.name in times else field for field in schema
    )
    columns = pa.Table.from_struct_array(pa.array(rows, given)).columns
    return pa.table(
        [
            column.cast(pa.timestamp("us", "UTC")) if name in times else column
            for name, column in zip(schema.names, columns, strict=True)
        ],
        schema=schema,
    )


def from_arrow(result: pa.Table) -> list[dict[str, Any]]:
    if not len(result):
        return []
    names = result.column_names
    columns = [
        (times_as_text(column) if pa.types.is_timestamp(column.type) else column).to_pylist()
        for column in result.columns
    ]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def times_as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """As ``steptrace.times.to_iso`` writes them."""
    spaced = column.cast(pa.timestamp("us")).cast(pa.string())
    return pc.utf8_replace_slice(pc.utf8_replace_slice(spaced, 10, 11, "T"), 26, 26, "Z")
