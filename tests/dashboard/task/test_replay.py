import sys
from pathlib import Path

from playwright.sync_api import expect

from steptrace_analysis.contract.service import Selection
from steptrace_dashboard.shell.links import task_link
from steptrace_replay.contract import advice
from tests.dashboard.browsing import detail, settle, visit
from tests.servers import serving
from tests.support import ROOT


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
    injected = "What if: Step 4 (compensate_order) gets the fault lost."
    expect(page.locator(".pair .what-if")).to_have_text(injected)

    page.go_back()
    expect(page.locator(".tasks .what-if")).to_have_text(injected)
    page.get_by_role("button", name="What if… (on)").click()
    choose(page, "What happens to it", "Nothing changes")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="What if… (on)")).to_be_hidden()
    result.get_by_role("link", name="Open the replay").click()
    expect(page.locator(".notice.info")).to_have_text(injected)


def test_the_choices_and_the_result_are_there_after_compare(page, site, broken):
    def expect_kept():
        expect(result).to_contain_text("gets the fault error:**NO**")
        expect(page.get_by_role("combobox", name="Agent")).to_have_value("with fixed")
        page.get_by_role("button", name="What if… (on)").click()
        expect(page.get_by_role("combobox", name="Tool call")).to_have_value(call)
        expect(page.get_by_label("Error code")).to_have_value("**NO**")
        page.keyboard.press("Escape")

    result, call = page.locator(".diagnosis.replay"), "Step 4: compensate_order"
    page.goto(site.url + task_link(broken))
    settle(page)
    choose(page, "Agent", "fixed")
    page.get_by_role("button", name="What if…").click()
    choose(page, "Tool call", call)
    choose(page, "What happens to it", "It fails with an error code")
    page.get_by_label("Error code").fill("**NO**")
    page.get_by_role("button", name="Replay").click()
    expect_kept()

    for back in (page.go_back, page.locator(".pair a.mono").first.click):
        result.get_by_role("link", name="Compare with the original").click()
        expect(page.locator(".aligned")).to_be_visible()
        settle(page)
        back()
        expect_kept()
    page.reload()  # The next test gets a new session.


def test_advice_names_the_controls_of_the_page(page, site, broken):
    page.goto(site.url + task_link(broken))
    page.get_by_role("button", name="What if…").click()
    choose(page, "What happens to it", "Its result is empty")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Replay").click()
    expect(page.locator(".diagnosis.replay")).to_contain_text("choose Live or “Live after a step”")
    expect(page.locator(".diagnosis.replay")).not_to_contain_text("--")

    miss = {"error_code": "REPLAY_MISS", "error_message": f"No answer; {advice.LIVE_MODEL}."}
    miss |= {"tool_name": "pay", "origin": "replay", "replay_of": broken, "terminal": "failed"}
    for steps in (1, 301):
        task_id = f"missed-{steps}"
        calls = [{"tool_name": f"look{n}", "seq": n} for n in range(steps)]
        site.service.add_steps([s | {"task_id": task_id} for s in [*calls, miss | {"seq": steps}]])
        page.goto(site.url + task_link(task_id))
        for place in (page.locator(".sentence"), detail(page).locator(".error")):
            expect(place).to_contain_text("choose the Live model")


def test_a_running_replay_outlives_its_page_and_ends_when_told(page, tmp_path):
    def workers():
        lists = Path(f"/proc/{server.process.pid}/task").glob("*/children")
        return [pid for path in lists for pid in path.read_text().split()]

    def start(agent):
        choose(page, "Agent", agent)
        page.get_by_role("button", name="Replay").dblclick(delay=50)
        expect(page.get_by_text(f"Replaying with {agent}: step 1")).to_be_visible()

    agents = [f"--agent={name}=tests.dashboard.agent:{name}" for name in ("slow", "stuck")]
    with serving(tmp_path / "own.duckdb", *agents, env={"PYTHONPATH": str(ROOT)}) as server:
        call = {"seq": 1, "hook": "tool", "tool_name": "greet", "tool_args": {"name": "Ada"}}
        task = {"seq": 0, "kind": "task", "input": "Ada", "terminal": "completed"}
        server.service.add_steps([s | {"task_id": "t"} for s in (task, call | {"tool_result": ""})])
        page.goto(server.url + task_link("t"))
        settle(page)

        start("slow")
        choose(page, "Agent", "stuck")
        expect(page.locator(".diagnosis.replay")).to_contain_text("with slow")

        start("stuck")
        page.get_by_role("link", name="Status").click()
        expect(page.get_by_role("button", name="Cancel")).to_be_hidden()
        page.goto(server.url + task_link("t"))
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_text("was cancelled, and nothing was stored")).to_be_visible()
        assert workers() == []
        assert server.service.stats(Selection("replay_of:t"))["tasks"] == 1

        start("stuck")
        page.goto("about:blank")
        running = workers()
    assert running or sys.platform != "linux"
    assert [pid for pid in running if Path("/proc", pid).exists()] == []
