from playwright.sync_api import expect

from steptrace_dashboard.shell.links import task_link
from tests.dashboard.browsing import settle, visit
from tests.dashboard.task.test_replay import choose
from tests.replay.own_environment import AGENT_TOML, make_project, recorded_steps
from tests.servers import serving

IN_OURS = '[agents.homeless]\ncwd = "shop"\n'


def test_the_replay_button_runs_an_agent_in_its_own_environment(page, tmp_path):
    make_project(tmp_path)
    (tmp_path / "steptrace.toml").write_text(AGENT_TOML + IN_OURS)
    result = page.locator(".diagnosis.replay")
    flag = "--agent=homeless=own_agent:handle"
    with serving(tmp_path / "own.duckdb", flag, cwd=tmp_path / "env") as server:
        server.service.add_steps(recorded_steps(tmp_path, "own-environment"))
        visit(page, server.url + task_link("own-environment"))
        page.get_by_role("button", name="Replay").click()
        expect(result).to_contain_text("No module named 'own_library'")
        expect(result).to_contain_text("set the agent's python in steptrace.toml")

        settle(page)
        choose(page, "Agent", "shop")
        page.get_by_role("button", name="Replay").click()
        expect(result).to_contain_text("identical", ignore_case=True)
        page.goto("about:blank")
