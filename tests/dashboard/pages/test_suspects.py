from playwright.sync_api import expect

from steptrace_app.demo.traffic import SILENT_TASK_ID
from tests.dashboard.browsing import visit


def test_a_silent_failure_opens_on_its_cause(page, site, broken):
    visit(page, f"{site.url}/task?id={SILENT_TASK_ID}")
    cause = page.locator(".suspect").first
    expect(cause).to_contain_text("with amount 459.0")
    expect(cause).to_be_in_viewport()
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("compensate_order")
    cause.get_by_role("link", name="1", exact=True).click()
    page.wait_for_url("**/compare?*")
