import json

import pytest


@pytest.fixture
def save(tmp_path):
    """Write bytes, text or a JSON value to a file whose name says nothing about its format."""

    def write(content, name="data"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
