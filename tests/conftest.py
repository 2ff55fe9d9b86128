import gc
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis.internal.conjecture import providers

from steptrace_analysis.settings.schema import Settings
from steptrace_app.service.local import LocalService
from steptrace_replay.host import bubblewrap
from steptrace_store.engines.opening import open_engine
from tests.ledger import keeping_a_ledger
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


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    with keeping_a_ledger(tmp_path, monkeypatch) as ledger:
        yield ledger


@pytest.fixture
def with_bubblewrap():
    if problem := bubblewrap.why_unusable():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"bubblewrap {problem}")


@pytest.fixture
def without_bubblewrap(monkeypatch):
    folders = os.environ["PATH"].split(os.pathsep)
    kept = [folder for folder in folders if not Path(folder, "bwrap").exists()]
    monkeypatch.setenv("PATH", os.pathsep.join(kept))
    assert shutil.which("bwrap") is None


@pytest.fixture(params=["os", "python"])
def level(request):
    """Runs a test under each level of isolation."""
    request.getfixturevalue("with_bubblewrap" if request.param == "os" else "without_bubblewrap")
    return request.param
