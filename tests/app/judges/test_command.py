import json
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

from steptrace_analysis.contract.service import Selection
from steptrace_analysis.settings.schema import Settings
from steptrace_app.service.local import LocalService
from steptrace_store.engines.opening import open_engine
from tests.app.judges.conftest import refund, toml
from tests.commands import run
from tests.servers import serving


def test_the_server_judges_new_tasks_and_the_command_the_rest(tmp_path, model):
    db, lately = tmp_path / "steptrace.duckdb", datetime.now(UTC) - timedelta(minutes=1)
    (tmp_path / "steptrace.toml").write_text(toml(model, "sample = 1"))
    with closing(LocalService(open_engine(str(db)), Settings())) as service:
        service.add_steps(refund("new", started_at=lately.isoformat()))
        service.add_steps(refund("old", started_at="2020-01-01T00:00:00Z"))
    with serving(db) as server:
        deadline = time.monotonic() + 60
        while not server.service.get_task("new")["judged_by"]:
            assert time.monotonic() < deadline, server.log.read_text()
            time.sleep(0.05)
        assert "would judge 1 task" in run("judge", "policy", "--dry-run", cwd=tmp_path).stdout
        capped = run("judge", "policy", "--max-cost", 0, "--json", cwd=tmp_path)
        assert (capped.returncode, json.loads(capped.stdout)["left"]) == (2, 1)
        done = run("judge", "policy", cwd=tmp_path)
        assert (done.returncode, "fail    old  wrong_amount: It paid" in done.stdout) == (0, True)
        assert "rests on a judge for 2 tasks" in run("stats", cwd=tmp_path).stdout
        assert "no [judges.other]; use policy" in run("judge", "other", cwd=tmp_path).stderr
        assert server.service.cost(Selection())["judges"][0]["cost_usd"] == 0.022
        assert server.service.agreement(Selection())[0]["tasks"] == 2
