"""Paths and helpers that tests of several packages share."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"


def size(quick, full):
    """For a test marked ``sized``: what `make test` takes, and what `make test-full` does."""
    return full if os.environ.get("STEPTRACE_TEST_FULL") else quick


def shared(relative):
    """A path under the folder of third-party data beside the checkout; skips if it is absent."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"third-party data is not part of the repository: {relative}")
    return path
