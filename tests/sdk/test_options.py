import inspect
import json

import pytest

import steptrace
from steptrace import guard, options
from steptrace.delivery.encoding import encode
from tests.sdk.redaction.samples import KEY, RANDOM
from tests.support import ROOT


@pytest.fixture(autouse=True)
def unconfigured():
    guard._warned.clear()
    yield
    options._configured.clear()
    options._build.cache_clear()


def sent(text):
    return json.loads(encode({"task_id": "T", "step_id": "1", "input": text}))["input"]


def test_configure_overrides_the_environment_and_keeps_what_it_is_not_told(monkeypatch):
    monkeypatch.setenv("STEPTRACE_URL", "a.test")
    monkeypatch.setenv("STEPTRACE_TOKEN", "t")
    steptrace.configure(url="b.test")
    steptrace.configure(flush_each_task=True)
    chosen = options.current()
    assert (chosen.url, chosen.token, chosen.flush_each_task) == ("b.test", "t", True)


def test_asking_for_more_redaction_does_not_turn_credentials_off(monkeypatch):
    monkeypatch.setenv("STEPTRACE_REDACT", "Email, phone")
    assert sent(f"{KEY} a@b.cn") == "[REDACTED:key] [REDACTED:email]"
    steptrace.configure(redact="off", redact_patterns=[r"a@"], redact_callback=str.strip)
    assert sent(f" {KEY} a@b.cn") == f"{KEY} [REDACTED:custom]b.cn"


@pytest.mark.parametrize(
    "bad",
    [
        {"redact": ["mail"]},
        {"redact_patterns": ["("]},
        {"content": "nothing"},
        {"hash_key": "hunter2"},
        {"spool_mb": -1},
        {"redact_callback": "f"},
    ],
)
def test_a_bad_option_is_named_and_changes_nothing(bad):
    with pytest.raises(ValueError, match=next(iter(bad))) as raised:
        steptrace.configure(url="b.test", **bad)
    assert options.current().url != "b.test"
    assert "hunter2" not in str(raised.value)


def test_a_bad_variable_stops_no_agent_and_errs_towards_privacy(monkeypatch, caplog):
    monkeypatch.setenv("STEPTRACE_EXIT_TIMEOUT_S", "soon")
    assert (sent("hello"), options.current().exit_timeout_s) == ("hello", 3)
    monkeypatch.setenv("STEPTRACE_CONTENT", "hash-onyl")
    assert sent("hello").startswith("[REDACTED:content:")
    assert ["'soon'" in caplog.messages[0], "'hash-onyl'" in caplog.messages[1]] == [True, True]


def test_the_sdk_s_own_warnings_are_redacted(caplog):
    def fail():
        raise ValueError(KEY)

    guard.guarded(fail)()
    guard.warn_once("url", f"cannot reach https://li:{RANDOM}@a.test")
    assert (caplog.text.count("[REDACTED:"), RANDOM in caplog.text) == (2, False)


def test_the_manual_lists_every_option():
    manual = (ROOT / "docs/sdk.md").read_text(encoding="utf-8")
    names = [*inspect.signature(steptrace.configure).parameters, *options._VARIABLES]
    assert [name for name in names if f"`{name}`" not in manual] == []
