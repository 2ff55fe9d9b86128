"""Arrow tables on their way into ClickHouse and out of it."""

from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from steptrace_store.engines.clickhouse.layout import PARTS, arrays_of, owner_of
from steptrace_store.engines.protocol import Replace
from steptrace_store.schema import tables
from steptrace_store.schema.arrow import schema_of


def packed(change: Replace) -> pa.Table:
    """One row for each id. An id that is no longer a task gets a tombstone row."""

    def rows_of(table: sa.Table) -> pa.Table:
        return change.rows[table] if table in change.rows else schema_of(table).empty_table()

    tasks = rows_of(tables.tasks)
    ids = pa.array(sorted({*change.ids, *tasks["task_id"].to_pylist()}), pa.string())
    places = pc.index_in(ids, tasks["task_id"])
    columns = {name: _storable(tasks[name].take(places)) for name in tasks.column_names}
    columns |= {
        "task_id": ids,
        "turn": pa.repeat(change.token, len(ids)),
        "is_task": places.is_valid(),
    }
    for part in PARTS:
        rows = rows_of(part)
        owners = pc.index_in(rows[owner_of(part)], ids)
        sizes = [0] * len(ids)
        for owner in owners.to_pylist():
            sizes[owner] += 1
        offsets = pa.array(accumulate(sizes, initial=0), pa.int32())
        rows = rows.take(pc.sort_indices(owners))
        for column in arrays_of(part):
            values = _storable(rows[column.name])
            columns[f"{part.name}.{column.name}"] = pa.ListArray.from_arrays(offsets, values)
    return pa.table(columns)


def unpacked(result: pa.Table, statement: sa.SelectBase) -> pa.Table:
    """With the names and types that the statement gives its columns."""
    asked = statement.selected_columns
    columns = [_as_asked(c, wanted.type) for c, wanted in zip(result.columns, asked, strict=True)]
    return pa.table(columns, names=list(asked.keys()))


def _storable(column: pa.ChunkedArray) -> pa.Array:
    values = column.combine_chunks()
    if pa.types.is_list(values.type) and values.null_count:
        return values.fill_null(pa.scalar([None], values.type))
    return values


def _as_asked(column: pa.ChunkedArray, kind: sa.types.TypeEngine[Any]) -> pa.ChunkedArray:
    if isinstance(kind, sa.Boolean):
        return column.cast(pa.bool_())
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("us"))
    if pa.types.is_list(column.type):
        first = pc.list_slice(column, 0, 1, return_fixed_size_list=True)
        is_null = pc.and_(
            pc.equal(pc.list_value_length(column), 1), pc.list_element(first, 0).is_null()
        )
        return pc.if_else(is_null, None, column)
    return column
