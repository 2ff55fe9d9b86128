import os
from contextlib import closing

import pytest
from hypothesis import Phase, settings

from steptrace_analysis.settings import Settings
from steptrace_app.service.local import LocalService
from steptrace_store.opening import open_engine
from tests.servers import serving

# Shrinking a failure can take minutes. For a small example, pass --hypothesis-profile=default.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("STEPTRACE_")]:
    if not name.startswith("STEPTRACE_TEST_"):
        del os.environ[name]
# No test writes to the developer's spool, or delivers what is in it.
os.environ["STEPTRACE_SPOOL_MB"] = "0"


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
