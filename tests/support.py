"""Paths and helpers that tests of several packages share."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"


def shared(relative):
    """A path under the folder of third-party data beside the checkout; skips if it is absent."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"third-party data is not part of the repository: {relative}")
    return path
