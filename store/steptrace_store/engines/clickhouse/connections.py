"""A pool of clients for a server or for chDB, with their errors turned into ours."""

import logging
import re
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from steptrace_analysis.contract.errors import BadInputError, LockedError, UnavailableError
from steptrace_analysis.wording.formats import one_line
from steptrace_store.engines.clickhouse import sql
from steptrace_store.engines.locations import Embedded, Server

if TYPE_CHECKING:
    from clickhouse_connect.driver import Client

_SETTINGS = sql.SETTINGS | {
    # An insert returns once its part is on disk.
    "async_insert": 0,
    "insert_deduplicate": 1,
    "input_format_null_as_default": 1,
    "output_format_arrow_string_as_string": 1,
    "lightweight_deletes_sync": 2,
}
_CLUSTER_SETTINGS = {
    "distributed_foreground_insert": 1,
    "distributed_product_mode": "global",
    # Every process uses the same replica of a shard, and so reads what the others wrote.
    "load_balancing": "in_order",
    "prefer_localhost_replica": 0,
    "insert_quorum": "auto",
}
_CONNECT_S = 3
_INSERT_S = 30
_PATIENT_S = 3600
_TIMEOUT_EXCEEDED = 159
_REFUSED_LOGIN = (192, 193, 194, 516)
_OS_ERROR = re.compile(r"\[Errno -?\d+\] ([\w ]+)|(timed out|closed connection)")


class Connections:
    def __init__(self, location: Server | Embedded, query_timeout_s: float) -> None:
        needed = ["clickhouse_connect", *["chdb"] * isinstance(location, Embedded)]
        if missing := next((name for name in needed if not find_spec(name)), None):
            packages = " ".join(needed).replace("_", "-")
            raise BadInputError(f"{location} needs {missing}; run `pip install {packages}`")
        # It logs each failure that it then raises.
        logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)
        self._location = location
        self._query_timeout_s = query_timeout_s
        self._idle: defaultdict[float, list[Client]] = defaultdict(list)
        self._is_closed = False

    def read(self, query: str, *, patient: bool = False) -> pa.Table:
        limit_s = 0 if patient else self._query_timeout_s
        with self._lent("read", limit_s + _CONNECT_S if limit_s else _PATIENT_S) as client:
            data = client.raw_query(f"{query}\nSETTINGS max_execution_time={limit_s}", fmt="Arrow")
            return pa.ipc.open_file(data).read_all()

    def insert(self, table: str, rows: pa.Table, once: str | None = None) -> None:
        """Without a token ClickHouse would drop a block that happens to equal an earlier one."""
        data = pa.BufferOutputStream()
        with pa.ipc.new_file(data, rows.schema) as writer:
            writer.write_table(rows)
        token = {"insert_deduplication_token": once or uuid.uuid4().hex}
        with self._lent("write to", _INSERT_S) as client:
            client.raw_insert(
                table, rows.column_names, data.getvalue().to_pybytes(), token, "Arrow"
            )

    def run(self, command: str) -> None:
        with self._lent("change", _PATIENT_S) as client:
            client.command(command)

    def close(self) -> None:
        self._is_closed = True
        for clients in list(self._idle.values()):
            while clients:
                clients.pop().close()

    @contextmanager
    def _lent(self, action: str, timeout_s: float) -> Iterator["Client"]:
        from clickhouse_connect.driver.exceptions import ClickHouseError

        if self._is_closed:
            raise UnavailableError(f"{self._location} has been closed")
        idle = self._idle[timeout_s if isinstance(self._location, Server) else 0]
        try:
            try:
                client = idle.pop()
            except IndexError:
                client = self._connect(timeout_s)
            try:
                yield client
            finally:
                idle.append(client)
                if self._is_closed:
                    self.close()
        except (ClickHouseError, OSError, pa.ArrowInvalid) as error:
            raise self._explained(action, error) from None

    def _connect(self, timeout_s: float) -> "Client":
        from clickhouse_connect import get_client

        where = self._location
        settings: dict[str, Any] = dict(_SETTINGS)
        if isinstance(where, Embedded):
            return get_client(interface="chdb", path=str(where.folder), settings=settings)
        return get_client(
            interface="https" if where.secure else "http",
            host=where.host,
            port=where.port,
            username=where.user,
            password=where.password,
            ca_cert=where.ca_cert,
            settings=settings | (_CLUSTER_SETTINGS if where.cluster else {}),
            connect_timeout=_CONNECT_S,
            send_receive_timeout=round(timeout_s),
            autogenerate_session_id=False,
            client_name="steptrace",
        )

    def _explained(self, action: str, error: Exception) -> UnavailableError:
        where, code, text = self._location, getattr(error, "code", None), str(error)
        if code == _TIMEOUT_EXCEEDED and action == "read":
            return UnavailableError(
                f"the query was cut off after {self._query_timeout_s:g} s; narrow the period or "
                "the search, or raise server.query_timeout_s"
            )
        if isinstance(where, Embedded):
            if "Cannot lock file" in text:
                return LockedError(f"{where} is open in another process")
        elif code in _REFUSED_LOGIN:
            return UnavailableError(f"{where} refused the user or the password; correct --db")
        else:
            text = text.replace(where.password, "***") if where.password else text
            if code is None:
                found = _OS_ERROR.search(text)
                cause = found[1] or found[2] if found else one_line(text, 300)
                return UnavailableError(
                    f"could not reach ClickHouse at {where} ({cause}); check that it is running, "
                    "and that this is its HTTP port"
                )
        return UnavailableError(f"could not {action} {where}: {one_line(text, 500)}")
