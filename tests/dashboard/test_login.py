from playwright.sync_api import expect

from steptrace_app.demo.traffic import generate
from tests.dashboard.browsing import expect_task
from tests.servers import serving


def test_a_link_leads_through_the_login_and_only_an_admin_replays(page, tmp_path, monkeypatch):
    env = {"STEPTRACE_READ_TOKEN": "see-1", "STEPTRACE_ADMIN_TOKEN": "boss-1"}
    agent = "--agent=retrying=steptrace_app.demo.agent:retrying"
    monkeypatch.setenv("STEPTRACE_TOKEN", "boss-1")

    def sign_in(token):
        page.get_by_label("Read or admin token").fill(token)
        page.keyboard.press("Enter")

    with serving(tmp_path / "a.duckdb", agent, env=env) as server:
        broken = generate(server.url, tasks=2)
        replay = page.get_by_role("button", name="Replay", exact=True).first
        page.goto(f"{server.url}/task?id={broken}")
        sign_in("wrong")
        expect(page.get_by_role("alert")).to_contain_text("not one of")
        sign_in("see-1")
        expect_task(page, broken)
        expect(replay).to_be_disabled()

        page.goto(f"{server.url}/logout")
        page.goto(f"{server.url}/task?id={broken}")
        sign_in("boss-1")
        replay.click()
        expect(page.locator(".replay")).to_contain_text("identical")
        assert f"replay of '{broken}'" in server.log.read_text()
