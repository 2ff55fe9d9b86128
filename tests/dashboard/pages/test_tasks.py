from playwright.sync_api import expect

from tests.dashboard.browsing import address, detail, expect_task, listed, search, visit


def test_chinese_sent_as_escapes_is_found_and_shown_as_written(page, site):
    visit(page, f"{site.url}/tasks")

    search(page, "列式存储")

    expect(listed(page)).to_have_text(["c41-907"])
    listed(page).click()
    page.get_by_role("treeitem").nth(1).click()
    expect(detail(page).locator("[data-field=tool_args]")).to_contain_text("列式存储 压缩 基准")


def test_results_page_and_sort_and_the_address_holds_the_view(page, site):
    site.service.add_steps(
        [
            {
                "task_id": f"paged-{n:02}",
                "project": "paging",
                "model": "m",
                "cost_usd": 60 - n,
                "started_at": f"2024-03-{1 + n // 30:02}T10:{n:02}:00Z",
                "terminal": "completed",
            }
            for n in range(60)
        ]
    )
    visit(page, f"{site.url}/tasks?q=project:paging")
    expect(listed(page).first).to_have_text("paged-59")

    page.locator(".tasks").get_by_role("link", name="Cost").click()
    expect(listed(page).first).to_have_text("paged-00")
    page.get_by_role("link", name="Next page").first.click()
    expect(listed(page)).to_have_text([f"paged-{n}" for n in range(50, 60)])
    visit(page, page.url)
    expect(listed(page)).to_have_count(10)

    listed(page).first.click()
    expect_task(page, "paged-50")
    page.keyboard.press("[")
    expect_task(page, "paged-49")
    page.go_back()
    page.go_back()
    page.get_by_role("link", name="Previous page").first.click()
    expect(listed(page)).to_have_count(50)

    page.get_by_text("Dates").click()
    page.get_by_label("Last day").fill("2024-03-01")
    page.get_by_role("button", name="Apply").click()
    expect(listed(page)).to_have_count(30)
    assert address(page) == {"q": "project:paging", "sort": "cost", "through": "2024-03-01"}

    search(page, "projct:paging")
    expect(page.locator(".notice.warn")).to_contain_text("did you mean project")
    expect(page.get_by_text("No task matches.")).to_be_visible()
