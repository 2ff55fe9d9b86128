"""What the value of ``--db`` stands for. It may hold a password, so no message quotes it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from steptrace_analysis.contract.errors import BadInputError

_ADDRESS = re.compile(r"\s*(?:(clickhouses?|chdb):|([\w+.-]*)://)", re.IGNORECASE)
_NAME = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_FORM = "clickhouse://USER:PASSWORD@HOST:8123/DATABASE"


@dataclass(frozen=True)
class Server:
    """A ClickHouse server's HTTP interface."""

    host: str
    port: int
    secure: bool
    user: str = field(repr=False)
    password: str = field(repr=False)
    database: str
    cluster: str | None
    ca_cert: str | None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"clickhouse{'s' * self.secure}://{host}:{self.port}/{self.database}"


@dataclass(frozen=True)
class Embedded:
    """ClickHouse inside this process, by chDB."""

    folder: Path
    database: str

    def __str__(self) -> str:
        return f"chdb://{self.folder}"


def parse_location(db: str) -> Path | Server | Embedded:
    """A plain path is a DuckDB file."""
    if not (address := _ADDRESS.match(db)):
        return Path(db).expanduser()
    if not address[1]:
        raise BadInputError(f"--db takes the path of a file or {_FORM}, not {address[2]}://")
    if address[1].lower() != "chdb":
        return _server(db.strip())
    folder, _, query = db[address.end() :].removeprefix("//").partition("?")
    if not folder:
        raise BadInputError("chdb:// needs the path of a folder, as in chdb://./data")
    database = _options(query, "database").get("database", "steptrace")
    return Embedded(Path(folder).expanduser(), _name("database", database))


def _server(db: str) -> Server:
    try:
        parts = urlsplit(db)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    # With a bare / or ? in it, part of a password would be read as the host or the database.
    if not host or "@" in parts.path + parts.query or "#" in db:
        raise BadInputError(
            f"the database's address is not like {_FORM}; in a password write "
            "%40 for @, %2F for /, %3F for ?, %23 for # and %25 for %"
        )
    secure = parts.scheme == "clickhouses"
    options = _options(parts.query, "cluster", "ca_cert")
    return Server(
        host=host,
        port=port or (8443 if secure else 8123),
        secure=secure,
        user=unquote(parts.username or "default"),
        password=unquote(parts.password or ""),
        database=_name("database", parts.path.strip("/") or "steptrace"),
        cluster=_name("cluster", options["cluster"]) if "cluster" in options else None,
        ca_cert=options.get("ca_cert"),
    )


def _options(query: str, *known: str) -> dict[str, str]:
    options = dict(parse_qsl(query, keep_blank_values=True))
    if options.keys() - set(known):
        raise BadInputError(f"after its ?, the database's address takes only {' and '.join(known)}")
    return options


def _name(what: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise BadInputError(f"name the {what} with ASCII letters, digits, _ and - only")
    return name
