import pytest

from steptrace import guard
from tests.sdk.endpoint import listening
from tests.sdk.recorder import recording


@pytest.fixture
def recorded(caplog):
    """What the SDK emits. The test fails if the SDK swallowed a fault of its own."""
    guard._warned.clear()
    with recording() as recorder:
        yield recorder
    assert not [entry.exc_info for entry in caplog.get_records("call") if entry.exc_info]


@pytest.fixture
def endpoint():
    with listening() as server:
        yield server
