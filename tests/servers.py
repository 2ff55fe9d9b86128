"""Run steptrace as users do: as a command, and as a server process."""

import os
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2

from steptrace_app.service.address import read_address
from steptrace_app.service.remote import RemoteService

COMMAND = [sys.executable, "-m", "steptrace_app"]


def environment(**more):
    """This process's, without the developer's own steptrace settings and spool."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("STEPTRACE_")}
    kept["STEPTRACE_SPOOL_MB"] = "0"
    return kept | {name: str(value) for name, value in more.items()}


def run(*arguments, cwd=None, env=None, input=None):
    """Run a command to its end."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=environment(**env or {}),
        input=input,
        capture_output=True,
        encoding="utf-8",
        timeout=240,
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Server:
    url: str
    db: Path
    process: subprocess.Popen
    service: RemoteService
    http: httpx2.Client
    """Takes paths such as ``/v1/steps``."""
    log: Path


@contextmanager
def serving(db, *arguments, cwd=None, env=None):
    """A ``steptrace serve`` on a free loopback port, with gRPC off unless the arguments say."""
    db = Path(db)
    log = db.with_suffix(".log")
    stale = read_address(str(db))
    options = ["--db", db, "--port", 0, "--grpc-port", 0, *arguments]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*COMMAND, "serve", *map(str, options)],
            cwd=cwd or db.parent,
            env=environment(**env or {}),
            stdout=output,
            stderr=output,
        )
    try:
        while (address := read_address(str(db))) == stale:
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        with (
            closing(RemoteService(address.url, address.token)) as service,
            httpx2.Client(base_url=address.url, trust_env=False, timeout=120) as http,
        ):
            yield Server(address.url, db, process, service, http, log)
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()
