"""Rows to Arrow tables and back. Outside the store a time is text, inside it is a timestamp."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from steptrace.times import to_iso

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
    rows: list[dict[str, Any]] = result.to_pylist()
    for name in [field.name for field in result.schema if pa.types.is_timestamp(field.type)]:
        for row in rows:
            if row[name] is not None:
                row[name] = to_iso(row[name])
    return rows
