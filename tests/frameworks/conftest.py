import pytest

from tests.frameworks.conversations import recording


@pytest.fixture(scope="session")
def conversations(server, tmp_path_factory):
    with recording(server, tmp_path_factory.mktemp("conversations")) as recorded:
        yield recorded
