"""Run steptrace commands as processes of their own, without paying for the imports each time.

Importing takes seconds and most commands take a tenth of one. So one process imports everything,
and each command is a fork of it. Where a cold start is the point, use ``COMMAND``.
"""

import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

import steptrace_app

COMMAND = [sys.executable, "-m", "steptrace_app"]

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        *("pytest", "streamlit", "pandas", "genai_prices.data", "steptrace_dashboard.shell.app"),
        *(
            module.name
            for module in pkgutil.walk_packages(steptrace_app.__path__, "steptrace_app.")
            if not module.name.endswith(("__main__", "mcp_server"))
        ),
    ]
)


def environment(**more):
    """This process's, without the developer's own steptrace settings and spool."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("STEPTRACE_")}
    kept["STEPTRACE_SPOOL_MB"] = "0"
    return kept | {name: str(value) for name, value in more.items()}


class Command:
    """A running command, handled like a ``Popen``. Its three streams are files."""

    def __init__(self, arguments, stdout, stderr, stdin=os.devnull, cwd=None, env=None):
        self.args = ["steptrace", *map(str, arguments)]
        place = (cwd or Path.cwd(), environment(**env or {}))
        self._process = _forks.Process(
            target=_main, args=(self.args, *place, stdin, stdout, stderr)
        )
        self._process.start()
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    @property
    def returncode(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode


def _main(arguments, cwd, env, stdin, stdout, stderr):
    from steptrace_app.cli.main import main

    sys.argv, sys.stdin = arguments, Path(stdin).open(encoding="utf-8")  # noqa: SIM115
    for number, path in ((1, stdout), (2, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    main()


def run(*arguments, cwd=None, env=None, input=""):
    """Run a command to its end."""
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in ("in", "out", "err"))
        stdin.write_text(input, encoding="utf-8")
        command = Command(arguments, stdout, stderr, stdin, cwd, env)
        try:
            status = command.wait(240)
        finally:
            command.kill()
        printed = (path.read_text(encoding="utf-8") for path in (stdout, stderr))
        return subprocess.CompletedProcess(command.args, status, *printed)
