"""From the value of ``--db`` to an engine with current tables."""

import tempfile
from contextlib import closing
from pathlib import Path

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.settings.server import ServerSettings
from steptrace_store.engines.clickhouse.engine import ClickHouse
from steptrace_store.engines.duckdb.engine import DuckDB
from steptrace_store.engines.locations import Embedded, Server, parse_location
from steptrace_store.engines.protocol import Engine
from steptrace_store.schema.migrations import migrate, stored_format

_DEFAULTS = ServerSettings()


def open_engine(db: str, limits: ServerSettings = _DEFAULTS, *, create: bool = True) -> Engine:
    location = parse_location(db)
    engine: Engine
    if isinstance(location, Path):
        engine = _open_file(location, limits, create)
    else:
        engine = _open_clickhouse(location, limits, create)
    try:
        migrate(engine)
    except BaseException:
        engine.close()
        raise
    return engine


def _open_clickhouse(location: Server | Embedded, limits: ServerSettings, create: bool) -> Engine:
    if isinstance(location, Embedded) and not location.folder.is_dir():
        if not create:
            raise _missing(location)
        try:
            location.folder.mkdir(0o700, parents=True)
        except OSError as error:
            raise BadInputError(f"could not make {location.folder}: {error.strerror}") from error
    engine = ClickHouse(location, limits)
    try:
        if create:
            engine.create_database()
        elif not engine.table_names():
            raise _missing(location)
    except BaseException:
        engine.close()
        raise
    return engine


def _open_file(path: Path, limits: ServerSettings, create: bool) -> Engine:
    if path.is_dir():
        raise BadInputError(f"{path} is a folder; name a file, such as {path / 'steptrace.duckdb'}")
    if path.exists():
        with closing(
            DuckDB(path, limits, read_only=True)
        ) as probe:  # Opening to write may change it.
            stored_format(probe)
    elif not create:
        raise _missing(path)
    else:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _create(path, limits)
        except OSError as error:
            raise BadInputError(f"could not make {path}: {error.strerror}") from error
    return DuckDB(path, limits)


def _missing(location: object) -> BadInputError:
    return BadInputError(
        f"there is no database at {location}; pass --db or --url, or make one with "
        "`steptrace serve` or `steptrace import`"
    )


def _create(path: Path, limits: ServerSettings) -> None:
    """The file appears whole and owner-only, so a crash cannot leave half of its header."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".steptrace-") as folder:
        draft = Path(folder, "draft")
        DuckDB(draft, limits).close()
        draft.chmod(0o600)
        try:
            path.hardlink_to(draft)  # Unlike a rename, this never replaces another process's file.
        except FileExistsError:
            pass
        except OSError:  # The file system has no hard links.
            draft.rename(path)
