"""What needs a server of its own: an empty store, and tokens."""

from playwright.sync_api import expect

from tests.dashboard.agent import hello
from tests.dashboard.browsing import card, expect_task, figure, search, visit
from tests.sdk.recorder import recording
from tests.servers import serving
from tests.support import ROOT


def test_an_empty_store_shows_how_to_send_and_then_what_was_sent(page, tmp_path):
    with serving(tmp_path / "empty.duckdb") as server:
        visit(page, server.url)
        expect(page.get_by_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={server.url}")).to_be_visible()
        event = page.get_by_text("/v1/steps").inner_text().split("-d ")[1].strip("'")

        server.http.post("/v1/steps", content=event).raise_for_status()
        expect(figure(page, "Tasks")).to_have_text("1")

        old = {"task_id": "old", "model": "homemade", "input_tokens": 9, "ts": "2019-01-01T00:00Z"}
        server.service.add_steps([old])
        visit(page, server.url)
        expect(figure(page, "Tasks")).to_have_text("2")
        expect(figure(page, "Cost")).to_have_text("unknown")
        expect(card(page, "Cost")).to_contain_text("1 unpriced call")
        expect(card(page, "Success rate")).to_contain_text("1 more without a result")

        search(page, "hello")
        expect(page.get_by_role("button", name="Replay").last).to_be_disabled()
        page.goto("about:blank")


def test_a_link_leads_through_the_login_and_only_an_admin_replays(page, tmp_path):
    env = {"STEPTRACE_READ_TOKEN": "see-1", "STEPTRACE_ADMIN_TOKEN": "boss-1"}
    agent = "--agent=hello=tests.dashboard.agent:hello"
    with recording() as recorder:
        hello("Li")

    def sign_in(token):
        page.get_by_label("Read or admin token").fill(token)
        page.keyboard.press("Enter")

    with serving(tmp_path / "a.duckdb", agent, env=env, cwd=ROOT) as server:
        server.service.add_steps(recorder.events)
        replay = page.get_by_role("button", name="Replay", exact=True).first
        page.goto(f"{server.url}/task?id=hello")
        sign_in("wrong")
        expect(page.get_by_role("alert")).to_contain_text("not one of")
        sign_in("see-1")
        expect_task(page, "hello")
        expect(replay).to_be_disabled()

        page.goto(f"{server.url}/logout")
        page.goto(f"{server.url}/task?id=hello")
        sign_in("boss-1")
        replay.click()
        expect(page.locator(".replay")).to_contain_text("identical")
        assert "replay of 'hello'" in server.log.read_text()
        page.goto("about:blank")
