import pytest

from steptrace.policy import enforce, gate


@pytest.fixture
def gated(tmp_path, monkeypatch):
    """Turns the gate on, with a policy given as text, until the test ends."""
    monkeypatch.setattr(gate, "active", None)

    def turn_on(text, **options):
        (tmp_path / "policy.yaml").write_text(text)
        return enforce(tmp_path / "policy.yaml", **options)

    return turn_on
