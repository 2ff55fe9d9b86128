"""Statements and table declarations as DuckDB's SQL."""

from typing import Any

import sqlalchemy as sa
from duckdb_sqlalchemy import Dialect
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from steptrace_store.functions import InList, Lines, PeriodStart

_DIALECT = Dialect(paramstyle="numeric_dollar")


def to_sql(statement: sa.ClauseElement) -> tuple[str, list[Any]]:
    compiled = statement.compile(dialect=_DIALECT, compile_kwargs={"render_postcompile": True})
    assert isinstance(compiled, SQLCompiler)
    parameters = compiled.params
    return str(compiled), [parameters[name] for name in compiled.positiontup or ()]


def create_table(table: sa.Table) -> str:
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
