from playwright.sync_api import expect

from steptrace_analysis.formats import money, percent
from steptrace_analysis.service import Selection
from tests.dashboard.browsing import listed, search
from tests.servers import serving


def card(page, label):
    return page.locator(".card").filter(has=page.get_by_text(label, exact=True))


def test_the_figures_are_those_of_the_api_and_lead_to_their_tasks(page, site, broken):
    stats = site.service.stats(Selection("project:shop"))
    page.goto(site.url)
    expect(card(page, "Tasks")).to_be_visible()

    search(page, "project:shop")

    for label, value in [
        ("Tasks", str(stats["tasks"])),
        ("Success rate", percent(stats["success_rate"])),
        ("Tool failure rate", percent(stats["tool_failure_rate"])),
        ("Cost", money(stats["cost_usd"])),
    ]:
        expect(card(page, label).locator(".card-value")).to_have_text(value)
    expect(card(page, "Success rate")).to_contain_text(f"{stats['successes_declared']} declared")
    expect(page.locator(".js-plotly-plot")).to_have_count(6)
    expect(page.locator("td .card-note").first).to_contain_text("with findings")

    page.get_by_role("row").filter(has_text="compensate_order").locator("a.alarm").click()
    expect(listed(page).filter(has_text=broken)).to_be_visible()


def test_an_empty_store_shows_how_to_send_and_then_what_was_sent(page, tmp_path):
    with serving(tmp_path / "empty.duckdb") as server:
        page.goto(server.url)
        expect(page.get_by_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={server.url}")).to_be_visible()
        event = page.get_by_text("/v1/steps").inner_text().split("-d ")[1].strip("'")

        server.http.post("/v1/steps", content=event).raise_for_status()
        expect(card(page, "Tasks").locator(".card-value")).to_have_text("1")

        old = {"task_id": "old", "model": "homemade", "input_tokens": 9, "ts": "2019-01-01T00:00Z"}
        server.service.add_steps([old])
        page.reload()
        expect(card(page, "Tasks").locator(".card-value")).to_have_text("2")
        expect(card(page, "Cost").locator(".card-value")).to_have_text("unknown")
        expect(card(page, "Cost")).to_contain_text("1 unpriced call")
        expect(card(page, "Success rate")).to_contain_text("1 more without a result")

        search(page, "hello")
        expect(page.get_by_role("button", name="Replay").last).to_be_disabled()


def test_status_says_what_was_rejected_and_why(page, site):
    answer = site.http.post("/v1/steps", json=[{"task_id": "t", "latency_ms": "**soon**"}]).json()

    page.goto(f"{site.url}/status")

    expect(page.get_by_text(answer["rejected"][0]["reason"])).to_be_visible()
    expect(page.get_by_text("steptrace_app.demo.agent:fixed")).to_be_visible()
