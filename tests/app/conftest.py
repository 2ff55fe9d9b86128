from contextlib import ExitStack, closing

import pytest

from steptrace_analysis.settings.schema import Settings
from steptrace_app.service.local import LocalService
from steptrace_store.engines.opening import open_engine


@pytest.fixture
def restart(tmp_path):
    """Open one database with these settings, closing it first if it is open."""
    with ExitStack() as stack:

        def opened(**settings):
            stack.close()
            engine = open_engine(str(tmp_path / "test.duckdb"))
            service = stack.enter_context(closing(LocalService(engine, Settings(**settings))))
            service.pipeline.rebuild()
            return service

        yield opened
