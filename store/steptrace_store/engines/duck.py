"""DuckDB: one file, owned by one process, with one writer and a cursor for each reader."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import sqlalchemy as sa
from duckdb_sqlalchemy import Dialect
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from steptrace_analysis.errors import BadInputError, LockedError, UnavailableError
from steptrace_store.arrow import from_arrow
from steptrace_store.engine import Append, Change, Create, Drop, Remove
from steptrace_store.functions import InList, Lines, PeriodStart

_DIALECT = Dialect(paramstyle="numeric_dollar")
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # Older file formats lack zstd. Naming one keeps a newer DuckDB from changing ours.
    "storage_compatibility_version": "v2.0.0",
}
_MAY_PASS = (
    duckdb.IOException,
    duckdb.OutOfMemoryException,
    duckdb.FatalException,
    duckdb.TransactionException,
    duckdb.ConnectionException,
)


class DuckDB:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.name = str(path)
        self._path = path
        self._root = _connect(path, read_only=read_only)
        self._writer = self._root.cursor()
        self._write_lock = threading.Lock()
        self._local = threading.local()

    def query(self, statement: sa.SelectBase) -> list[dict[str, Any]]:
        sql, parameters = _compile(statement)
        with self._failures("read"):
            return from_arrow(self._cursor().sql(sql, params=parameters).to_arrow_table())

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self._failures("read"):
            cursor = self._cursor().begin()
        try:
            yield
        finally:
            with suppress(duckdb.Error):
                cursor.rollback()

    def write(self, changes: Sequence[Change]) -> None:
        with self._write_lock, self._failures("write"):
            self._writer.begin()
            try:
                for change in changes:
                    self._apply(change)
                self._writer.commit()
            except BaseException:
                with suppress(duckdb.Error):  # A failed commit has already rolled back.
                    self._writer.rollback()
                raise
            if any(isinstance(change, Create | Drop) for change in changes):
                # DuckDB has failed to replay schema changes from its log after a crash.
                self._writer.execute("CHECKPOINT")

    def table_names(self) -> set[str]:
        rows = self._cursor().execute("SELECT table_name FROM duckdb_tables()").fetchall()
        return {name for (name,) in rows}

    def size_bytes(self) -> int:
        size = 0
        for path in (self._path, Path(f"{self._path}.wal")):
            with suppress(FileNotFoundError):
                size += path.stat().st_size
        return size

    def close(self) -> None:
        with self._write_lock:
            self._root.close()

    def _cursor(self) -> duckdb.DuckDBPyConnection:
        if not hasattr(self._local, "cursor"):
            self._local.cursor = self._root.cursor()
        cursor: duckdb.DuckDBPyConnection = self._local.cursor
        return cursor

    def _apply(self, change: Change) -> None:
        match change:
            case Append(table, rows) if len(rows):
                self._writer.from_arrow(rows).insert_into(table.name)
            case Remove(table, where):
                self._writer.execute(*_compile(sa.delete(table).where(where)))
            case Create(table):
                self._writer.execute(_ddl(table))
            case Drop(table):
                self._writer.execute(f"DROP TABLE IF EXISTS {table.name}")

    @contextmanager
    def _failures(self, action: str) -> Iterator[None]:
        try:
            yield
        except _MAY_PASS as error:
            raise UnavailableError(f"could not {action} {self.name}: {error}") from error


def _connect(path: Path, *, read_only: bool) -> duckdb.DuckDBPyConnection:
    try:
        if path.is_file() and not _is_duckdb_file(path):
            # DuckDB would open a CSV or JSON file as a database in memory, and lose every write.
            raise BadInputError(f"{path} is not a steptrace database; pass another path as --db")
        # The prefix keeps a name such as `md:x` or `:memory:` from being read as anything else.
        return duckdb.connect(f"duckdb:{path.absolute()}", read_only=read_only, config=_CONFIG)
    except (duckdb.Error, OSError) as error:
        if "lock" in str(error).replace(str(path.absolute()), ""):
            raise LockedError(f"{path} is open in another process: {error}") from error
        raise BadInputError(f"could not open {path}: {error}") from error


def _is_duckdb_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"


def _compile(statement: sa.ClauseElement) -> tuple[str, list[Any]]:
    compiled = statement.compile(dialect=_DIALECT, compile_kwargs={"render_postcompile": True})
    assert isinstance(compiled, SQLCompiler)
    parameters = compiled.params
    return str(compiled), [parameters[name] for name in compiled.positiontup or ()]


def _ddl(table: sa.Table) -> str:
    columns = (
        f'"{column.name}" {column.type.compile(_DIALECT)}'
        + ("" if column.nullable else " NOT NULL")
        + (" USING COMPRESSION zstd" if column.info.get("payload") else "")
        for column in table.columns
    )
    return f"CREATE TABLE {table.name} ({', '.join(columns)})"


def _arguments(function: sa.FunctionElement[Any], compiler: SQLCompiler, **kw: Any) -> list[str]:
    return [compiler.process(argument, **kw) for argument in function.clauses]


@compiles(InList, "duckdb")
def _in_list(function: InList, compiler: SQLCompiler, **kw: Any) -> str:
    value, values = _arguments(function, compiler, **kw)
    return f"({value} IN (SELECT unnest({values})))"


@compiles(Lines, "duckdb")
def _lines(function: Lines, compiler: SQLCompiler, **kw: Any) -> str:
    (values,) = _arguments(function, compiler, **kw)
    return f"array_to_string({values}, chr(10))"


@compiles(PeriodStart, "duckdb")
def _period_start(function: PeriodStart, compiler: SQLCompiler, **kw: Any) -> str:
    unit, time, zone = _arguments(function, compiler, **kw)
    local = f"timezone({zone}, timezone('UTC', {time}))"
    start = f"date_trunc({unit}, {local})"
    # When the clocks go back a local hour comes twice, so hours are told apart in UTC.
    return f"(CASE WHEN {unit} = 'hour' THEN {time} - ({local} - {start}) ELSE {start} END)"
