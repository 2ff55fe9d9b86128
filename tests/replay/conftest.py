import os
import shutil
from pathlib import Path

import pytest

from steptrace_replay import bubblewrap
from tests.replay.ledger import keeping_a_ledger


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
