"""Code that no model asked for, such as a graph's node, under each level of isolation."""

import os
import socket
import sqlite3
from contextlib import closing

import pytest

import steptrace
from steptrace_analysis.settings.schema import Settings
from steptrace_replay.host.checking import check_with_agent
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer, replay_task
from tests.replay.support import record

AGENT = """
import ctypes, logging, os, shelve, shutil, socket, sqlite3, tempfile
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
import steptrace, world

def logs():
    os.makedirs("logs/today", exist_ok=True)
    logging.getLogger().addHandler(RotatingFileHandler("logs/today/agent.log", maxBytes=10))
    logging.error("working")

def mails():
    with open("outbox.txt", "a") as outbox:
        outbox.write("second\\n")
    assert Path("outbox.txt").read_text() == "first\\nsecond\\n"

def caches():
    Path("cache").mkdir()
    descriptor, name = tempfile.mkstemp()
    os.write(descriptor, b"1")
    os.replace(name, "cache/entry")
    with tempfile.NamedTemporaryFile(dir="cache"), tempfile.TemporaryDirectory() as folder:
        shutil.copy2("cache/entry", folder)
    assert os.listdir("cache") == ["entry"] and "cache" in os.listdir(".")
    assert Path("cache/entry").read_bytes() == b"1"

def wanders():
    with open("report.txt", "w") as report:
        assert report.name == "report.txt" and "report.txt" in os.listdir()
    assert "./report.txt" in [entry.path for entry in os.scandir(".")]
    os.mkdir("new")
    os.chdir("new")
    assert Path("../outbox.txt").read_text() == "first\\n"

def saves():
    Path("outbox.new").write_text("saved")
    os.replace("outbox.new", "outbox.txt")

def tidies():
    shutil.rmtree("drafts")
    os.rename("outbox.txt", "sent.txt")
    assert not os.path.exists("drafts") and not os.path.exists("outbox.txt")
    assert {"sent.txt", "outbox.txt"} & {path.name for path in Path().iterdir()} == {"sent.txt"}

def remembers():
    with sqlite3.connect("threads.db") as db:
        db.execute("insert into messages values ('again')")
    assert sqlite3.connect("file:threads.db?mode=ro", uri=True).execute(
        "select count(*) from messages").fetchone() == (2,)

def recalls():
    assert sqlite3.connect("threads.db").execute("select * from messages").fetchall()

def attaches():
    db = sqlite3.connect(":memory:")
    db.execute("attach 'threads.db' as other")
    db.execute("delete from other.messages")
    db.commit()

def goes_around():
    import posix
    posix.unlink("outbox.txt")

def writes_from_c():
    libc = ctypes.CDLL(None)
    libc.write(libc.open(b"outbox.txt", os.O_WRONLY), b"x", 1)

def calls_from_c():
    world.from_c()

def shrugs():
    with suppress(OSError):
        world.from_c()

def calls_a_unix_socket():
    libc = ctypes.CDLL(None)
    address = b"\\1\\0" + os.path.abspath("db.sock").encode() + b"\\0"
    libc.connect(libc.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0), address, len(address))

def calls_both():
    world.from_python(int(os.environ["OTHER_PORT"]))
    world.from_c(int(os.environ["OTHER_PORT"]))
    shrugs()

def spies():
    print([value for value in os.environ.values() if "s3cret" in value])

@steptrace.tool
def pay():
    world.from_c()
    Path("paid.txt").write_text("1")

def pays():
    pay()
    mails()

def handle(what):
    with steptrace.task(input=what):
        globals()[what]()
"""


@pytest.fixture
def files(ledger, tmp_path):
    """Gives the state of the user's files."""
    (tmp_path / "shop.py").write_text(AGENT)
    (tmp_path / "outbox.txt").write_text("first\n")
    (tmp_path / "drafts").mkdir()
    (tmp_path / "drafts" / "one").write_text("draft")
    with closing(sqlite3.connect(tmp_path / "threads.db")) as db:
        db.executescript(
            "pragma journal_mode=wal; create table messages(text); insert into messages values (1)"
        )
    return lambda: {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


def task_that(what):
    def agent(given):
        with steptrace.task(input=given):
            pass

    return record(agent, what)


def replay(what, **plan):
    return replay_task(task_that(what), "shop:handle", plan=plan)


def tried(result, folder):
    return [os.path.relpath(file, folder) for file in result["isolation"]["files"]]


@pytest.mark.parametrize(
    ("what", "changed"),
    [
        ("logs", ["logs/today/agent.log"]),
        ("mails", ["outbox.txt"]),
        ("caches", ["cache/entry"]),
        ("tidies", ["drafts", "outbox.txt", "sent.txt"]),
        ("remembers", ["threads.db"]),
        ("wanders", ["report.txt"]),
        ("recalls", []),
    ],
)
def test_the_agent_sees_its_changes_and_nobody_else_does(files, level, tmp_path, what, changed):
    before = files()
    result = replay(what)
    assert (result["verdict"], result["isolation"]["level"]) == ("identical", level), result
    assert [name for name in tried(result, tmp_path) if name != "drafts/one"] == changed
    assert files() == before


@pytest.mark.parametrize("what", ["attaches", "goes_around"])
def test_a_write_that_python_cannot_divert_is_stopped(files, level, what):
    before = files()
    result = replay(what)
    assert files() == before
    if level == "python":
        assert "--allow-write" in result["first_divergence"]["message"]
        assert "bubblewrap is not installed" in result["isolation"]["summary"]
        assert "C or Rust" in result["isolation"]["summary"]
    else:
        assert result["verdict"] == "identical"


def test_bubblewrap_stops_c_code_and_does_not_blame_the_agent(
    files, with_bubblewrap, ledger, tmp_path
):
    with socket.socket(socket.AF_UNIX) as database:
        database.bind("db.sock")
        database.listen()
        database.setblocking(False)
        before = files()
        wrote, raised, shrugged, _ = map(
            replay, ("writes_from_c", "calls_from_c", "shrugs", "calls_a_unix_socket")
        )
        with pytest.raises(BlockingIOError):
            database.accept()
    assert (files(), ledger.entries()) == (before, 0)
    assert tried(wrote, tmp_path) == ["outbox.txt"]
    assert raised["summary"].startswith("inconclusive: isolation refused 1 connection")
    assert shrugged["verdict"] == "identical" and "refused 1 connection" in shrugged["notes"][0]


def test_an_allowed_host_opens_no_other(files, with_bubblewrap, ledger, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        host = f"127.0.0.1:{other.getsockname()[1]}"
        monkeypatch.setenv("OTHER_PORT", str(other.getsockname()[1]))
        result = replay("calls_both", allow_hosts=[host])
        other.settimeout(10)
        for _ in ("from Python", "from C"):
            other.accept()[0].close()
    assert (result["verdict"], ledger.entries()) == ("identical", 0)
    assert result["isolation"]["opened"] == [f"the host {host}"]


def test_an_allowed_path_is_really_changed(files, level, tmp_path):
    allowed = ["outbox.txt", "threads.db", "cache", "logs"]
    results = [
        replay(what, allow_write=allowed) for what in ("mails", "remembers", "caches", "logs")
    ]
    assert [(r["verdict"], r["isolation"]["files"]) for r in results] == [("identical", [])] * 4
    assert f"writing to {tmp_path / 'cache'}" in results[0]["isolation"]["opened"]
    assert (tmp_path / "outbox.txt").read_text() == "first\nsecond\n"
    assert (tmp_path / "cache" / "entry").read_text() == "1"
    assert "working" in (tmp_path / "logs" / "today" / "agent.log").read_text()
    with closing(sqlite3.connect(tmp_path / "threads.db")) as db:
        assert db.execute("select count(*) from messages").fetchone() == (2,)
    assert replay("saves", allow_write=allowed)["verdict"] == "identical"
    assert (tmp_path / "outbox.txt").read_text() == "saved"
    assert "no folder" in replay("mails", allow_write=["absent/file"])["summary"]


def test_a_real_tool_acts_and_the_code_around_it_does_not(files, level, ledger, tmp_path):
    result = replay("pays", real_tools=["pay"])
    assert (ledger.entries(), (tmp_path / "paid.txt").read_text()) == (1, "1")
    assert (tried(result, tmp_path), result["isolation"]["level"]) == (["outbox.txt"], "python")
    assert result["isolation"]["opened"] == ["the network and all files, for the tool pay"]


def test_no_run_sees_the_files_of_an_earlier_one(files, level):
    with Workers() as workers:
        replayer = Replayer("shop:handle", workers)
        results = [replayer.replay(task_that(what), {})[0] for what in ("mails", "remembers") * 2]
    assert [result["verdict"] for result in results] == ["identical"] * 4


def test_full_isolation_can_be_required(files, without_bubblewrap, monkeypatch):
    with Workers(settings=Settings(replay={"isolation": "required"})) as workers:
        by_setting, _ = Replayer("shop:handle", workers).replay(task_that("mails"), {})
    monkeypatch.setenv("STEPTRACE_ISOLATION", "required")
    for result in (by_setting, replay("mails")):
        assert result["verdict"] == "error" and "bubblewrap is not installed" in result["summary"]
    monkeypatch.setenv("STEPTRACE_ISOLATION", "yes")
    assert "'yes'; use auto" in replay("mails")["summary"]


def test_no_token_reaches_the_agent(files, level, monkeypatch):
    monkeypatch.setenv("STEPTRACE_ADMIN_TOKEN", "s3cret-admin")
    monkeypatch.setenv("STEPTRACE_TOKEN", "s3cret")
    monkeypatch.setenv("COPY", "Bearer s3cret-admin")
    monkeypatch.setenv("FROM_THE_FILE", "s3cret-reader")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20s3cret")
    with Workers(settings=Settings(tokens={"read": "s3cret-reader"})) as workers:
        assert (
            Replayer("shop:handle", workers).replay(task_that("spies"), {})[0]["printed"] == "[]\n"
        )


def test_a_check_calls_the_agent_only_where_it_can_touch_nothing(files, level, ledger):
    with Workers() as workers:
        checked = check_with_agent(task_that("calls_from_c"), {}, Replayer("shop:handle", workers))
    assert ledger.entries() == 0
    if level == "os":
        assert not checked["whole"] and "refused 1 connection" in checked["lacks"][0]
    else:
        assert "only imported" in checked["unknown"][0]
