"""A server of its own, empty and with tokens. One test, since each sign-in loads the page anew."""

from playwright.sync_api import expect

from steptrace_dashboard.shell.links import task_link
from tests.dashboard.agent import hello
from tests.dashboard.browsing import card, expect_step, expect_task, figure, search, visit
from tests.sdk.recorder import recording
from tests.servers import serving
from tests.support import ROOT

TOKENS = {"STEPTRACE_READ_TOKEN": "see-1", "STEPTRACE_ADMIN_TOKEN": "boss-1"}


def sign_in(page, token):
    page.get_by_label("Read or admin token").fill(token)
    page.keyboard.press("Enter")


def test_a_reader_sees_the_first_tasks_arrive_and_only_an_admin_replays(page, tmp_path):
    agent = "--agent=hello=tests.dashboard.agent:hello"
    replay = page.get_by_role("button", name="Replay", exact=True).first
    with serving(tmp_path / "a.duckdb", agent, env=TOKENS, cwd=ROOT) as server:
        page.goto(server.url)
        sign_in(page, "wrong")
        expect(page.get_by_role("alert")).to_contain_text("not one of")
        sign_in(page, "see-1")
        expect(page.get_by_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={server.url}")).to_be_visible()

        event = page.get_by_text("/v1/steps").inner_text().split("-d ")[1].strip("'")
        admin = {"authorization": "Bearer boss-1"}
        server.http.post("/v1/steps", content=event, headers=admin).raise_for_status()
        expect(figure(page, "Tasks")).to_have_text("1")

        old = {"task_id": "old", "model": "homemade", "input_tokens": 9, "ts": "2019-01-01T00:00Z"}
        server.service.add_steps([old])
        visit(page, server.url)
        expect(figure(page, "Tasks")).to_have_text("2")
        expect(figure(page, "Cost")).to_have_text("unknown")
        expect(card(page, "Cost")).to_contain_text("1 unpriced call")
        expect(card(page, "Success rate")).to_contain_text("1 more without a result")

        with recording() as recorder:
            hello("Li")
        server.service.add_steps(recorder.events)
        search(page, "greeting")
        expect_task(page, "greeting")
        expect(replay).to_be_disabled()

        page.goto(f"{server.url}/logout")
        first = server.service.get_task("greeting")["steps"][0]["step_id"]
        page.goto(server.url + task_link("greeting", first))
        sign_in(page, "boss-1")
        expect_step(page, first)
        replay.click()
        expect(page.locator(".replay")).to_contain_text("identical")
        assert "replay of 'greeting'" in server.log.read_text()
        page.goto("about:blank")
