import gc
import os
from contextlib import closing

import pytest
from hypothesis import Phase, settings
from hypothesis.internal.conjecture import providers

from steptrace_analysis.settings import Settings
from steptrace_app.service.local import LocalService
from steptrace_store.opening import open_engine
from tests.servers import serving
from tests.support import ROOT

# Shrinking a failure can take minutes. For a small example, pass --hypothesis-profile=default.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")
# Or it would draw constants from whatever was imported so far, and so depend on the tests before.
providers._get_local_constants = lambda: providers._local_constants

for name in [name for name in os.environ if name.startswith("STEPTRACE_")]:
    if not name.startswith("STEPTRACE_TEST_"):
        del os.environ[name]
# No test writes to the developer's spool, or delivers what is in it.
os.environ["STEPTRACE_SPOOL_MB"] = "0"

gc.set_threshold(50_000, 20, 20)  # As the command does.

SLOWEST_FIRST = ("tests/dashboard", "tests/docs", "tests/replay", "tests/app")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each file runs in one process, for its fixtures' sake, and so does the whole dashboard."""

    def rank(item):
        return [not item.nodeid.startswith(folder) for folder in SLOWEST_FIRST]

    items.sort(key=rank)
    for item in items:
        in_browser = item.path.is_relative_to(ROOT / "tests/dashboard")
        item.add_marker(
            pytest.mark.xdist_group("browser" if in_browser else item.nodeid.split("::")[0])
        )
    gc.freeze()


@pytest.fixture
def service(tmp_path):
    """The service on an empty database file."""
    with closing(LocalService(open_engine(str(tmp_path / "test.duckdb")), Settings())) as service:
        yield service


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server process for all tests, so each uses ids of its own. See also ``serving``."""
    with serving(tmp_path_factory.mktemp("server") / "server.duckdb") as server:
        yield server
