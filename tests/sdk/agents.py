"""Runs a few lines of an agent as a process of its own."""

import subprocess
import sys

from tests.commands import environment


def start_agent(code, cwd=None, **variables):
    inherited = {
        name: value for name, value in environment().items() if "proxy" not in name.lower()
    }
    return subprocess.Popen(
        [sys.executable, "-c", f"import os, sys, time, steptrace\n{code}"],
        cwd=cwd,
        env=inherited | {name: str(value) for name, value in variables.items()},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    )


def finish(agent):
    """What it printed, and what it logged."""
    try:
        printed, logged = agent.communicate(timeout=25)
    finally:
        agent.kill()
    assert agent.returncode == 0, logged
    return printed.strip(), logged


def run_agent(code, cwd=None, **variables):
    return finish(start_agent(code, cwd, **variables))


def spooling(url, folder):
    return {"STEPTRACE_URL": url, "STEPTRACE_SPOOL_DIR": folder, "STEPTRACE_SPOOL_MB": 8}


def ended(events):
    return sorted(event["task_id"] for event in events if "terminal" in event)
