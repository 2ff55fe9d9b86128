import os
import re
import subprocess
import sys
from pathlib import Path

from steptrace_analysis.service import Selection
from steptrace_app.demo import traffic
from tests.commands import environment
from tests.servers import serving
from tests.support import ROOT


def tutorial():
    """Each command of the README's section, with the lines that it is shown to print."""
    section = (
        (ROOT / "README.md").read_text().split("## From incident to test")[1].split("\n## ")[0]
    )
    session = "".join(re.findall(r"```console\n(.*?)```", section, re.DOTALL))
    return [part.splitlines() for part in re.split(r"(?m)^\$ ", session)[1:]]


def test_the_readmes_tutorial_runs_on_the_demo(tmp_path):
    commands = tutorial()
    assert {"case", "eval", "backtest"} <= {command.split()[1] for command, *_ in commands}
    with serving(tmp_path / "demo.duckdb") as server:
        traffic.generate(server.url, tasks=120)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = environment(STEPTRACE_URL=server.url, PATH=path)
        for command, *shown in commands:
            done = subprocess.run(
                command, shell=True, cwd=tmp_path, env=env, capture_output=True, encoding="utf-8"
            )
            fails = any(line.startswith("FAIL") for line in shown)
            assert done.returncode == int(fails), done.stdout + done.stderr
            for line in shown:
                assert re.search(".*".join(map(re.escape, line.split("…"))), done.stdout), (
                    done.stdout
                )

        evals = server.service.stats(Selection("origin:eval"), group_by="version")["groups"]
        assert {group["key"]: group["success_rate"] for group in evals} == {"1.9.0": 0, "1.9.1": 1}
        assert server.service.stats(Selection())["tasks"] == 121
        gated = server.service.get_task("gated")
        assert (gated["terminal_reason"], gated["tool_path"].count("compensate_order")) == (
            "POLICY_DENIED",
            2,
        )
