"""From the value of ``--db`` to an engine with current tables."""

from contextlib import closing
from pathlib import Path

from steptrace_analysis.errors import BadInputError
from steptrace_store.engine import Engine
from steptrace_store.engines.duck import DuckDB
from steptrace_store.migrations import migrate, stored_format


def open_engine(location: str, *, create: bool = True) -> Engine:
    if "://" in location:
        scheme = location.partition("://")[0]
        raise BadInputError(f"--db takes the path of a file, not a {scheme}:// address")
    path = Path(location).expanduser()
    if path.is_dir():
        raise BadInputError(f"{path} is a folder; name a file, such as {path / 'steptrace.duckdb'}")
    if path.exists():
        with closing(DuckDB(path, read_only=True)) as probe:  # Opening to write may change it.
            stored_format(probe)
    elif not create:
        raise BadInputError(
            f"there is no database at {path}; pass --db or --url, or make one with "
            "`steptrace serve` or `steptrace import`"
        )
    else:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInputError(f"could not make the folder {path.parent}: {error}") from error
    engine = DuckDB(path)
    try:
        migrate(engine)
    except BaseException:
        engine.close()
        raise
    return engine
