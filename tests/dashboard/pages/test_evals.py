from playwright.sync_api import expect

from steptrace_analysis.service import Selection
from steptrace_replay.cases.files import load_suite
from steptrace_replay.cases.runner import Options, Runner
from steptrace_replay.cases.sending import Outbox
from tests.dashboard.browsing import address, card, expect_task, figure, search, visit
from tests.support import FIXTURES

MARKUP = "**$1** <img src=//example.invalid/x> $2"


def test_a_case_from_the_button_runs_and_shows_on_the_evals_page(page, site, broken, tmp_path):
    visit(page, f"{site.url}/task?id={broken}")
    page.get_by_role("button", name="Make a case").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="With the model's turns").click()
    download.value.save_as(tmp_path / download.value.suggested_filename)
    suite = load_suite([tmp_path, FIXTURES / "specs" / "case.yaml"])
    for name, version in [("fixed", None), ("retrying", MARKUP)]:
        outbox = Outbox(version, name)
        with Runner(Options(f"steptrace_app.demo.agent:{name}"), outbox.add) as runner:
            list(runner.run(suite))
        outbox.send(site.service)

    page.get_by_role("link", name="Evals").click()
    expect(card(page, "Cases passing")).to_contain_text(f"0 of 2in {MARKUP}")
    expect(figure(page, "Worse")).to_have_text("2")
    row = page.get_by_role("row").filter(has_text=broken)
    expect(row).to_contain_text("calls compensate_order at most 1 time. Actual: called it 7 times")

    page.get_by_role("row").filter(has_text="Compare against").get_by_text("Show").click()
    expect(card(page, "Cases passing")).to_contain_text("2 of 2in 1.9.1")
    row.get_by_role("link", name="better: compare").click()
    expect(page.get_by_text("STOP_NON_RETRYABLE").first).to_be_visible()


def test_a_backtest_can_be_narrowed_and_leads_to_the_stopped_step(page, site, broken):
    def run(policy):
        page.get_by_label("Policy (YAML)").fill(policy)
        page.get_by_role("button", name="Run backtest").click()

    visit(page, f"{site.url}/backtest?q=project:shop")
    run(f"max_steps: 3\n'{MARKUP}': 1")
    expect(page.get_by_text(f"Line 2: unknown key '{MARKUP}'")).to_be_visible()

    run("tool_policy:\n  compensate_order:\n    max_calls_per_task: 1")
    storms = site.service.stats(Selection("project:shop finding:retry_storm"))["tasks"]
    expect(figure(page, "Stopped")).to_have_text(str(storms))
    search(page, f"id:{broken}")
    expect(card(page, "Stopped")).to_contain_text("100.0% of 1 task")
    expect(card(page, "Spent after the stop")).to_contain_text("6 tool calls5 model calls")

    page.get_by_text(": 1 task").click()
    page.get_by_role("link", name=broken).click()
    expect_task(page, broken)
    payouts = [s for s in site.service.get_task(broken)["steps"] if s.get("side_effect")]
    assert address(page)["step"] == payouts[1]["step_id"]
