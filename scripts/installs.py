"""Install steptrace as a stranger would, outside the checkout, and use each install.

python -m scripts.installs
"""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOT_SOURCE = shutil.ignore_patterns(".git", ".venv", ".*_cache", ".hypothesis", "__pycache__")
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("STEPTRACE_", "PYTHON", "GIT_"))
} | {"STEPTRACE_SPOOL_MB": "0"}

AGENT = """
import importlib.util, steptrace, steptrace.policy

for name in ("duckdb", "streamlit", "pydantic", "steptrace_app"):
    assert not importlib.util.find_spec(name), f"the SDK brought {name}"

@steptrace.tool
def greet(name):
    return f"你好, {name}"

with steptrace.task("sdk-alone", input="Li") as task:
    task.finish(output=greet("Li"))
assert steptrace.flush()
"""

TRACED_AGENT = """
import steptrace
from opentelemetry import trace

assert "a new tracer provider" in steptrace.instrument()
trace.get_tracer("shop").start_span("run", attributes={"task.id": "traced"}).end()
assert steptrace.flush()
"""

LIGHT_LIMIT_MB = 60
HEAVY = ("duckdb", "streamlit", "pandas", "pyarrow")
CI_FILES = {
    "greeter.py": """
import steptrace

@steptrace.tool
def greet(name):
    raise SystemExit("the tool ran")

def handle(name):
    with steptrace.task(input=name) as task:
        task.finish(output=greet(name))
""",
    "pytest.ini": "[pytest]\nsteptrace_agent = greeter:handle",
}


def run(*command: object, status: int = 0, **variables: str) -> str:
    done = subprocess.run(
        list(map(str, command)), env=ENVIRONMENT | variables, capture_output=True, encoding="utf-8"
    )
    if done.returncode != status:
        sys.exit(f"{done.stdout}{done.stderr}\n{shlex.join(done.args)}: status {done.returncode}")
    return done.stdout


def expect(text: str, within: str) -> None:
    if text not in within:
        sys.exit(f"expected {text!r} in:\n{within[:2000]}")


def get(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        url, timeout=120
    ) as page:
        return page.read().decode()


def pip(venv: str, *arguments: object) -> None:
    if not Path(venv).exists():
        run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", f"{venv}/bin/python", *arguments)


def install(venv: str, requirement: object) -> None:
    pip(venv, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", requirement)


def repository() -> str:
    """The working tree as a repository of its own, so that uncommitted changes are checked too."""
    shutil.copytree(ROOT, "source", ignore=NOT_SOURCE)
    git = ["git", "-C", "source", "-c", "user.name=check", "-c", "user.email=check@localhost"]
    run(*git, "init")
    run(*git, "add", "--all")
    run(*git, "commit", "--no-gpg-sign", "--message", "The working tree")
    return f"git+{Path('source').resolve().as_uri()}"


@contextmanager
def demo(venv: str) -> Iterator[str]:
    """Runs the demo, and the replay that it suggests. Gives its address."""
    command = [f"{venv}/bin/steptrace", "demo", "--port", "0", "--tasks", "40"]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as server:
        try:
            printed = ""
            while "Ctrl-C" not in printed and (line := server.stdout.readline()):
                printed += line
            expect("Try the fix", printed)
            replay = shlex.split(re.search("Try the fix +(.*)", printed)[1])
            expect("better: retry storm gone", run(*replay, status=1))
            url = re.search(r"Dashboard +(\S+)", printed)[1]
            # Between them, these need each kind of file that is not Python.
            expect("<html", get(url))
            expect("Success rate", get(f"{url}/v1/report"))
            for kind in ("js", "css", "svg"):
                (asset, *_) = ROOT.glob(f"dashboard/*/assets/*.{kind}")
                expect(asset.name, " ".join(p.name for p in Path(venv).glob("lib/*/*/*/assets/*")))
            yield url
        finally:
            server.send_signal(signal.SIGINT)


def megabytes(folder: str) -> float:
    """On disk, as du counts it."""
    return sum(path.lstat().st_blocks for path in Path(folder).rglob("*")) * 512 / 1e6


def use_light_install(url: str) -> None:
    """As a CI job would, on the task that the SDK alone recorded."""
    pip("light", "install", "--constraint", ROOT / "constraints.txt", "./source/replay")
    size = megabytes("light")
    heavy = [name for name in HEAVY if any(Path("light").glob(f"lib/*/*/{name}"))]
    if size >= LIGHT_LIMIT_MB or heavy:
        sys.exit(f"the light install takes {size:.0f} MB, with these heavy packages: {heavy}")
    for name, text in CI_FILES.items():
        Path(name).write_text(text)
    steptrace, agent = "light/bin/steptrace", ("--agent", "greeter:handle")
    run(steptrace, "replay", "sdk-alone", "--url", url, "--save", "task.json")
    run(steptrace, "case", "sdk-alone", "--url", url, "-o", "cases/")
    expect("identical", run(steptrace, "replay", "--file", "task.json", *agent))
    run(steptrace, "eval", "cases", *agent, "--python", "sdk")
    expect("steptrace 0.", run(steptrace, "--version"))
    run(steptrace, "search", "--db", "none.duckdb", status=2)
    install("light", "pytest")
    expect("1 passed", run("light/bin/pytest", "cases"))
    print(f"The light install takes {size:.0f} MB, and runs a recording, cases and pytest.")


def main() -> None:
    git_url = repository()
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", "./source")
    (wheel,) = Path("dist").glob("*.whl")
    install("whole", wheel)
    with demo("whole"):
        print("From a wheel: the demo and a replay work.")

    pip("whole", "uninstall", "--yes", "steptrace")  # Its dependencies are the same, and stay.
    install("whole", git_url)
    with demo("whole") as url:
        print("From a git URL: the demo and a replay work.")
        install("sdk", f"{git_url}#subdirectory=sdk")
        run("sdk/bin/python", "-c", AGENT, STEPTRACE_URL=url)
        expect("你好, Li", json.loads(get(f"{url}/v1/tasks/sdk-alone"))["output"])
        print("The SDK alone records a task.")
        use_light_install(url)
        install("sdk", "./source/sdk[instrument]")
        run("sdk/bin/python", "-c", TRACED_AGENT, STEPTRACE_URL=url)
        expect("traced", get(f"{url}/v1/tasks/traced"))
        print("With its extra, the SDK sends spans.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="steptrace-installs-") as folder:
        os.chdir(folder)
        main()
