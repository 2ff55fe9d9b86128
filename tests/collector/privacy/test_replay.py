"""A real agent records with redaction on, and is replayed from the store."""

import json
from contextlib import closing

import pytest

from steptrace_analysis.contract.service import Selection
from steptrace_analysis.jsontext import dumps
from steptrace_analysis.settings.schema import Settings
from steptrace_app.service.local import LocalService
from steptrace_replay.host.replayer import replay_stored
from steptrace_store.engines.opening import open_engine
from tests.collector.privacy import phone_agent
from tests.sdk.agents import run_agent
from tests.support import ROOT

HASH_KEY = "a key that is long enough"


def recorded(tmp_path, monkeypatch, where, content="full", key=""):
    """A service that holds the agent's task, with the privacy choices made in one place."""
    in_sdk = {"STEPTRACE_REDACT": "phone", "STEPTRACE_CONTENT": content, "STEPTRACE_HASH_KEY": key}
    in_sdk = in_sdk if where == "sdk" else {"STEPTRACE_REDACT": "off"}
    code = f"from {phone_agent.__name__} import handle\nhandle('13812345671 13812345672')"
    run_agent(code, ROOT, STEPTRACE_FILE=tmp_path / "steps.jsonl", **in_sdk)
    privacy = {"redact": ["phone"], "content": content} if where == "collector" else {}
    monkeypatch.setenv("STEPTRACE_HASH_KEY", key if where == "collector" else "")
    service = LocalService(open_engine(str(tmp_path / "a.duckdb")), Settings(privacy=privacy))
    service.add_steps(list(map(json.loads, (tmp_path / "steps.jsonl").read_text().splitlines())))
    for name, value in (in_sdk if where == "sdk" else {"STEPTRACE_HASH_KEY": key}).items():
        monkeypatch.setenv(name, value)
    return closing(service)


@pytest.mark.parametrize(
    ("where", "content", "key"),
    [
        ("sdk", "full", ""),
        ("sdk", "hash_only", HASH_KEY),
        ("collector", "full", HASH_KEY),
        ("collector", "hash_only", ""),
    ],
)
def test_a_redacted_recording_replays(tmp_path, monkeypatch, where, content, key):
    with recorded(tmp_path, monkeypatch, where, content, key) as service:
        result = replay_stored(service, "T", phone_agent.handle)
        assert result["verdict"] == "identical", result["divergences"]
        assert service.get_task(result["replay_task_id"])["output"] == [[1, 2], [1, 2]]
        stored = dumps(list(service.export(Selection())))
    assert not any(secret in stored for secret in (b"hunter", b"1381234", b"agent0123"))


def test_another_secret_never_gets_a_recorded_one_s_answer(tmp_path, monkeypatch):
    with recorded(tmp_path, monkeypatch, "sdk") as service:
        result = replay_stored(service, "T", phone_agent.with_another_password)
    assert (result["stopped_on_miss"], result["first_divergence"]["name"]) == (True, "login")
    assert "hunter" not in str(result)


@pytest.mark.parametrize("given", ["", "another key, just as long"])
def test_a_keyed_recording_needs_its_key(tmp_path, monkeypatch, given):
    with recorded(tmp_path, monkeypatch, "sdk", key=HASH_KEY) as service:
        monkeypatch.setenv("STEPTRACE_HASH_KEY", given)
        result = replay_stored(service, "T", phone_agent.handle)
    assert result["verdict"] == "error"
    assert "STEPTRACE_HASH_KEY" in result["summary"]


def test_a_recording_without_content_is_not_replayed(tmp_path, monkeypatch):
    with recorded(tmp_path, monkeypatch, "sdk", "none") as service:
        assert service.get_task("T")["tool_calls"] == 4
        assert replay_stored(service, "T", phone_agent.handle)["verdict"] == "error"
