"""A project with a virtual environment of its own, for an agent that runs nowhere else."""

import json
import subprocess
import sys
import venv

from tests.commands import environment

AGENT = """
import importlib.util, os
import own_library, steptrace

REGION = os.environ["SHOP_REGION"]
print("copy of the token:", os.environ.get("COPY"))

@steptrace.tool
def greet(name):
    print("GREETED")
    return f"你好, {name}"

def handle(name, task_id=None):
    with steptrace.task(task_id, input=name) as task:
        task.finish(output=f"{greet(name)} {own_library.WORDS} in {REGION}")

def looks_around(name):
    import pydantic
    ours = ("msgspec", "openai", "duckdb", "opentelemetry.sdk", "pytest")
    found = [name for name in ours if importlib.util.find_spec(name)]
    print("finds:", found, "pydantic:", pydantic.WHOSE)
    handle(name)
"""
AGENT_TOML = """
[agents.shop]
function = "own_agent:handle"
python = "env/bin/python"
cwd = "shop"
env = { SHOP_REGION = "eu", COPY = "Bearer a-long-server-token" }
"""
_LIBRARY = "WORDS = 'from its own library'"


def make_project(folder):
    venv.create(folder / "env", symlinks=True)
    libraries = next(folder.glob("env/lib/*/site-packages"))
    (libraries / "own_library.py").write_text(_LIBRARY)
    (libraries / "pydantic.py").write_text("WHOSE = 'its own'")
    (libraries / "steptrace.py").write_text("raise SystemExit('another release of the SDK')")
    (folder / "shop").mkdir()
    (folder / "shop/own_agent.py").write_text(AGENT, encoding="utf-8")


def recorded_steps(folder, task_id):
    """Recorded by this environment's SDK, with a copy of the agent's library."""
    place = folder / task_id
    place.mkdir()
    (place / "own_library.py").write_text(_LIBRARY)
    variables = environment(STEPTRACE_FILE="steps", SHOP_REGION="eu", PYTHONPATH=folder / "shop")
    code = f"import own_agent; own_agent.handle('Li', {task_id!r})"
    subprocess.run([sys.executable, "-c", code], cwd=place, env=variables, check=True)
    return list(map(json.loads, (place / "steps").read_bytes().splitlines()))
