from collections import defaultdict
from types import SimpleNamespace

import pytest

from steptrace_dashboard.task.replay_view import run_view
from steptrace_replay.contract import advice


@pytest.mark.parametrize(("level", "tone"), [("os", "neutral"), ("python", "warn")])
@pytest.mark.parametrize("files", [1, 9])
def test_a_result_says_how_it_was_isolated(level, tone, files):
    paths = [f"/srv/{n}.db" for n in range(files)]
    isolation = {"level": level, "summary": advice.ALLOW_WRITE, "files": paths, "opened": ["db:1"]}
    result = defaultdict(str, isolation=isolation, spent_usd=0, notes=[advice.ALLOW_HOST])
    run = SimpleNamespace(
        result=result, agent_name="a", started_at="2026-01-01T00:00:00Z", what_ifs=[]
    )

    shown = str(run_view(run, "UTC"))

    for text in (f"div.isolation.{tone}", "allow the path from the command line", "db:1", *paths):
        assert text in shown
    assert "--allow" not in shown
