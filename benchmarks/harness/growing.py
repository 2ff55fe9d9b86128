"""Makes a DuckDB store several times larger, much faster than ingest would."""

import duckdb
import pyarrow as pa
import sqlalchemy as sa

from steptrace_store.schema import tables
from steptrace_store.schema.lookup import id_key

_IDS = ("task_id", "trace_id", "stream", "link")
_KEYS = {"id_key": "task_id", "stream_key": "stream", "link_key": "link"}
_DAYS_APART = 15


def add_copies(path: str, copies: int) -> None:
    """Each has other ids, and lies further back in time. Their records' bodies are empty."""
    with duckdb.connect(path, config={"max_vacuum_tasks": 0}) as db:
        db.create_function("id_key", _id_keys, ["VARCHAR"], "BIGINT", type="arrow")
        for table in (tables.records, tables.arrivals, *tables.PER_TASK_TABLES):
            name = table.name
            rest = "* EXCLUDE (body)" if table is tables.records else "*"
            db.execute(f"CREATE TEMPORARY TABLE original AS SELECT {rest} FROM {name}")
            if table is not tables.records:  # The newest rows come last, as they do by ingest.
                db.execute(f"TRUNCATE {name}; CHECKPOINT")
            for copy in range(copies, 0, -1):
                columns = ", ".join(_copied(column, copy) for column in table.columns)
                db.execute(f"INSERT INTO {name} SELECT {columns} FROM original")
            if table is not tables.records:
                db.execute(f"INSERT INTO {name} FROM original")
            db.execute("DROP TABLE original; CHECKPOINT")


def _copied(column: sa.Column[object], copy: int) -> str:
    name = f'"{column.name}"'
    if column.name in _IDS:
        return f"md5({name} || '{copy}')"
    if column.name in _KEYS:
        return f"id_key(md5({_KEYS[column.name]} || '{copy}'))"
    if column.name == "trace_ids":
        return f"list_transform({name}, lambda id: md5(id || '{copy}'))"
    if column.name in ("batch", "first_batch", "revision"):
        return f"{name} - {copy * _DAYS_APART * 86_400 * 10**9}"
    if isinstance(column.type, sa.DateTime):
        return f"{name} - INTERVAL {copy * _DAYS_APART} DAY"
    return "'{}'" if column is tables.records.c.body else name


def _id_keys(ids: pa.Array) -> pa.Array:
    return pa.array(map(id_key, ids.to_pylist()), pa.int64())
