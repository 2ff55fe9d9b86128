import re
import shlex
import signal
import subprocess

import httpx2

from tests.commands import COMMAND, environment, run


def test_the_demo_says_what_it_is_and_its_suggested_replay_works(tmp_path):
    env = environment(STEPTRACE_DB=tmp_path / "mine.duckdb", STEPTRACE_ADMIN_TOKEN="mine")
    command = [*COMMAND, "demo", "--port", "0", "--tasks", "10"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            printed = ""
            while "Ctrl-C" not in printed and (line := demo.stdout.readline()):
                printed += line
            assert "simulated" in printed
            url, task_id = re.search(r"(http://\S+)/task\?id=(\S+)", printed).groups()
            task = httpx2.get(f"{url}/v1/tasks/{task_id}", trust_env=False).json()
            assert task["finding_types"] == ["retry_storm"]
            replay = run(
                *shlex.split(re.search(r"steptrace (replay .*)", printed)[1]), cwd=tmp_path
            )
            assert (replay.returncode, "better: retry storm gone" in replay.stdout) == (1, True)
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == []
