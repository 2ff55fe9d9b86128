"""Replay in its real subprocess, with an agent in the current directory."""

import subprocess
import time
from pathlib import Path

import pytest

import steptrace
from steptrace.delivery.route import Route
from steptrace_replay import SteptraceError, replay_file
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer, replay_task
from tests.replay.support import record
from tests.servers import free_port
from tests.support import FIXTURES

AGENT = """
import os, subprocess, sys, threading, time, _thread
from pathlib import Path
import steptrace

@steptrace.tool(side_effect=True)
def pay(amount):
    Path("paid").touch()

def handle(message, then=lambda: None):
    with steptrace.task(input=message):
        pay(1)
        then()

def noisy(message):
    print('["ended", null]', "x" * 200_000)
    print("connecting to postgres://bob:hunter2secret@db/orders")
    os.write(2, "好的".encode())
    handle(message)

def swallows_a_miss_on_a_bare_thread(message):
    def work():
        try:
            pay(2)
        except BaseException:
            Path("paid").touch()
    handle(message, lambda: (_thread.start_new_thread(work, ()), time.sleep(60)))

@steptrace.tool
def start(code):
    child = subprocess.Popen([sys.executable, "-c", code])
    Path("child").write_text(str(child.pid))
    child.wait()

def pays_in_a_child(message):
    handle(message, lambda: start("import shop; shop.pay(1)"))

def flushes(message):
    handle(message, lambda: print(steptrace.flush(1)))

def exits(message):
    handle(message, lambda: sys.exit(3))

def dies(message):
    handle(message, lambda: os._exit(9))

def hangs(message):
    handle(message, lambda: start("import time; time.sleep(60)"))

def waits(message):
    def wait():
        while not Path("seen").exists():
            time.sleep(0.01)
    handle(message, wait)

def two(message, other):
    pass
"""


@pytest.fixture
def task(tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(AGENT)
    (tmp_path / "broken.py").write_text("import not_installed")
    monkeypatch.chdir(tmp_path)

    def agent(message):
        with steptrace.task(input=message):
            steptrace.tool(name="pay")(lambda amount: None)(1)

    yield record(agent)
    assert not (tmp_path / "paid").exists()


def test_prints_are_kept_apart_and_redacted(task):
    result = replay_task(task, "shop:noisy")
    assert result["verdict"] == "identical"
    assert result["printed"].endswith("bob:[REDACTED:password]@db/orders\n好的")
    assert len(result["printed"]) <= 20_000


def test_a_flush_leaves_the_spool_of_production_alone(task, tmp_path, monkeypatch):
    monkeypatch.setenv("STEPTRACE_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("STEPTRACE_SPOOL_DIR", str(tmp_path / "spool"))
    monkeypatch.setenv("STEPTRACE_SPOOL_MB", "1")
    assert Route(None).keep([b'{"task_id": "waiting"}'])
    result = replay_task(task, "shop:flushes")
    assert (result["printed"], result["notes"]) == ("True\n", [])


def test_a_miss_stops_the_run_from_any_thread(task):
    result = replay_task(task, "shop:swallows_a_miss_on_a_bare_thread")
    assert (result["stopped_on_miss"], result["effect"]) == (True, "inconclusive")


def test_the_child_of_a_real_tool_runs_no_other_tool(task):
    result = replay_task(task, "shop:pays_in_a_child", plan={"real_tools": ["start"]})
    assert "child process of a replay" in result["printed"]


@pytest.mark.parametrize(("agent", "said"), [("exits", "SystemExit: 3"), ("dies", "status 9")])
def test_an_agent_that_ends_its_process_has_diverged(task, agent, said):
    result = replay_task(task, f"shop:{agent}")
    assert (result["verdict"], result["effect"]) == ("diverged", "worse")
    assert said in result["first_divergence"]["message"]


def test_progress_is_told_while_the_agent_runs(task, tmp_path):
    def on_progress(steps):
        if steps == 1:
            (tmp_path / "seen").touch()

    with Workers(on_progress=on_progress) as workers:
        result, _ = Replayer("shop:waits", workers).replay(task, {"allow_write": [str(tmp_path)]})
    assert result["verdict"] == "identical"


def is_alive(pid):
    if Path("/proc").is_dir():
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False
    return subprocess.run(["ps", "-p", pid], capture_output=True).returncode == 0


def test_the_time_limit_ends_the_agent_and_its_children(task, tmp_path):
    result = replay_task(task, "shop:hangs", plan={"real_tools": ["start"]}, timeout_s=4)
    assert (result["verdict"], result["effect"]) == ("error", None)
    assert "after 4 s" in result["summary"]
    child, deadline = (tmp_path / "child").read_text(), time.monotonic() + 5
    while is_alive(child):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ("shop", "write module:function"),
        ("shoop:handle", "no module 'shoop'"),
        ("shop:handel", "no function 'handel'"),
        ("shop:two", "one argument"),
        ("broken:handle", "No module named 'not_installed'"),
        (lambda message: None, "cannot import"),
    ],
)
def test_an_agent_that_cannot_be_loaded(task, agent, said):
    result = replay_task(task, agent)
    assert (result["verdict"], result["replay_task_id"]) == ("error", None)
    assert said in result["summary"]


def test_a_saved_task_replays_from_python():
    saved = FIXTURES / "formats" / "recording-1.json"
    assert replay_file(saved, "steptrace_app.demo.agent:fixed")["verdict"] == "identical"
    with pytest.raises(SteptraceError, match="could not read"):
        replay_file("absent.json", "shop:handle")
