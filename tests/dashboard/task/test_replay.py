from playwright.sync_api import expect

from steptrace_dashboard.links import task_link
from tests.dashboard.browsing import settle, visit


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).first.click()
    settle(page)


def test_a_what_if_is_chosen_on_the_task_page_and_read_in_the_comparison(page, site, broken):
    visit(page, site.url + task_link(broken))
    page.get_by_role("button", name="What if…").click()
    choose(page, "Tool call", "Step 4: compensate_order")
    choose(page, "What happens to it", "It succeeds, but the reply is lost")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="What if… (on)")).to_be_visible()
    page.get_by_role("button", name="Replay").click()

    result = page.locator(".diagnosis.replay")
    expect(result).to_contain_text("called compensate_order and got the fault lost")
    expect(result).to_contain_text("unknown instead of budget exhausted")
    result.get_by_role("link", name="Compare with the original").click()
    expect(page.get_by_text("TimeoutError").first).to_be_visible()
