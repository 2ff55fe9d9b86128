"""Every test here that takes ``db``, ``service`` or ``start`` runs on each engine.

ClickHouse is chDB in this process. With ``STEPTRACE_TEST_CLICKHOUSE_URL`` the tests also run on
that server, each in a database of its own, which is dropped afterwards.
"""

import os
import uuid
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

import pytest

from steptrace_analysis.settings.schema import Settings
from steptrace_app.service.local import LocalService
from steptrace_store.engines.clickhouse.connections import Connections
from steptrace_store.engines.locations import parse_location
from steptrace_store.engines.opening import open_engine

SERVER = os.environ.get("STEPTRACE_TEST_CLICKHOUSE_URL")
SHARED = ["chdb", *["server"] * bool(SERVER)]


@pytest.fixture(scope="session")
def chdb_folder(tmp_path_factory):
    """chDB takes one folder in a process, and stops when its last connection closes."""
    import chdb

    folder = tmp_path_factory.mktemp("chdb").resolve()
    with closing(chdb.connect(str(folder))):
        yield folder


@pytest.fixture(scope="module", params=["duckdb", *SHARED])
def engine_name(request):
    return request.param


@pytest.fixture(scope="session")
def new_db(request, tmp_path_factory):
    @contextmanager
    def made(engine_name):
        name = f"steptrace_test_{uuid.uuid4().hex}"
        if engine_name == "duckdb":
            yield str(tmp_path_factory.mktemp("contract") / "a.duckdb")
            return
        if engine_name == "chdb":
            db = f"chdb://{request.getfixturevalue('chdb_folder')}?database={name}"
        else:
            db = urlsplit(SERVER)._replace(path=name).geturl()
        yield db
        location = parse_location(db)
        cluster = getattr(location, "cluster", None)
        with closing(Connections(location, 30)) as connections:
            connections.run(
                f"DROP DATABASE IF EXISTS {name}" + (f" ON CLUSTER `{cluster}`" if cluster else "")
            )

    return made


@pytest.fixture
def db(new_db, engine_name):
    with new_db(engine_name) as db:
        yield db


@pytest.fixture
def start(db):
    """Start a service on the test's database with these settings."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(opened(db, **settings))


@pytest.fixture
def service(start):
    return start()


def opened(db, **settings):
    return closing(LocalService(open_engine(db), Settings(**settings)))
