from steptrace_analysis.contract.service import Selection
from steptrace_analysis.cost.sheets import headlines
from tests.app.traffic import add, tasks

LONG_AGO = "2026-01-05T09:00:00Z"


def test_an_empty_store_has_no_rates_and_no_cost(service):
    stats = service.stats(Selection(), group_by="day")
    assert (stats["tasks"], stats["steps"], stats["groups"]) == (0, 0, [])
    assert (stats["success_rate"], stats["mean_steps"], stats["cost_usd"]) == (None, None, None)


def test_the_rate_leaves_out_unknown_success_and_replays(service):
    service.add_steps(
        [
            {"task_id": "declared", "terminal": "completed", "cost_usd": 0.5, "model": "m"},
            {"task_id": "judged", "terminal": "failed", "success": True},
            {"task_id": "crashed", "kind": "task", "ts": LONG_AGO},
            {"task_id": "unreported", "model": "m", "ts": LONG_AGO},
            {"task_id": "waiting", "terminal": "awaiting_approval"},
            {"task_id": "copy", "origin": "replay", "terminal": "completed", "cost_usd": 9},
        ]
    )
    stats = service.stats(Selection(), group_by="outcome")
    assert (stats["tasks"], stats["rated"], stats["success_rate"]) == (5, 3, 2 / 3)
    assert (stats["successes_judged"], stats["successes_declared"]) == (1, 1)
    assert (stats["cost_usd"], stats["unpriced_calls"]) == (0.5, 1)
    outcomes = {"completed", "failed", "abandoned", "unreported", "awaiting_approval"}
    assert {group["key"] for group in stats["groups"]} == outcomes


def test_the_overview_holds_the_figures_and_failures_of_its_selection(service):
    service.add_steps(
        [
            {"task_id": f"t{n}", "ts": f"2026-10-{n + 1:02}T09:00:00Z", "tool_name": "pay"}
            | {"version": f"v{n % 2}", "terminal": "failed" if n % 5 else "completed"}
            for n in range(20)
        ]
    )
    chosen = Selection("pay", until="2026-10-18")
    page = service.overview(chosen, by="version")
    assert page["stats"] == service.stats(chosen, group_by="outcome")
    for part, key in (("periods", "day"), ("step_counts", "step_count"), ("breakdown", "version")):
        assert page[part] == service.stats(chosen, group_by=key)["groups"]
    assert [task["task_id"] for task in page["failures"]] == ["t16", "t14", "t13", "t12", "t11"]
    assert [(tool["tool_name"], tool["calls"]) for tool in page["tools"]] == [("pay", 17)]
    assert service.overview(Selection("t5"))["failures"] == []
    assert service.overview(Selection("nowhere"))["periods"] == []


def test_periods_follow_the_configured_zone_through_a_clock_change(start):
    service = start(timezone="America/Los_Angeles")
    # Sunday 01:30 twice, Sunday 23:59, and Monday 00:00.
    times = ["11-01T08:30", "11-01T09:30", "11-02T07:59", "11-02T08:00"]
    service.add_steps([{"task_id": t, "ts": f"2026-{t}:00Z", "tool_name": "x"} for t in times])

    def groups(unit, **period):
        found = service.stats(Selection(**period), group_by=unit)["groups"]
        return {group["key"]: group["tasks"] for group in found}

    assert groups("week") == {"2026-10-26": 3, "2026-11-02": 1}
    assert groups("month") == {"2026-11-01": 4}
    assert groups("day", until="2026-11-02") == {"2026-11-01": 3}
    assert list(groups("hour"))[:2] == ["2026-11-01T01:00-07:00", "2026-11-01T01:00-08:00"]
    (tool,) = service.overview(Selection())["tools"]
    assert {hour["key"]: hour["calls"] for hour in tool["trend"]} == groups("hour")


def test_similar_tasks_failed_the_same_way_or_took_the_same_path(service):
    def add(task_id, tools, terminal, **last):
        events = [{"task_id": task_id, "seq": n, "tool_name": t} for n, t in enumerate(tools)]
        events[-1] |= {"terminal": terminal, "goal": "refund", **last}
        service.add_steps(events)

    add("broken", ["look", "pay"], "failed", error_code="NO_KEY")
    add("twin", ["pay"], "failed", error_code="NO_KEY")
    add("other", ["look", "pay"], "failed", error_code="TIMEOUT")
    add("near", ["look", "pay", "notify"], "completed")
    add("far", ["track"], "completed")
    similar = service.find_similar("broken")
    assert [task["task_id"] for task in similar["failures"]] == ["twin"]
    assert similar["success"]["task_id"] == "near"


def test_an_unrelated_task_is_never_offered_as_similar(service):
    def add(task_id, request, tools, terminal="completed"):
        events = [{"tool_name": tool} for tool in tools]
        events.append({"kind": "task", "input": request, "terminal": terminal})
        service.add_steps([e | {"task_id": task_id, "seq": n} for n, e in enumerate(events)])

    add("broken", "Please refund my order A-1001", ["find_user", "refund"], "failed")
    add("weather", "Please tell me the weather in Paris", ["find_user", "forecast"])
    add("no forecast", "Is it raining in Oslo?", ["forecast"], "failed")
    add("same tools", "Rename the account", ["find_user", "refund"])
    assert service.find_similar("broken") == {"failures": [], "success": None}

    add("refund", "I want a refund for B-2002", ["find_user", "refund", "notify"])
    add("crashed", "订单A-1延迟了，申请退款", [], "failed")
    add("退款", "订单B-22延迟了，我要申请退款", ["refund"])
    assert service.find_similar("broken")["success"]["task_id"] == "refund"
    assert service.find_similar("crashed")["success"]["task_id"] == "退款"


def test_waste_on_an_unpriced_model_is_unknown_beside_priced_spend(service):
    unpriced = tasks(2, LONG_AGO, input_tokens=10**6, model="own", terminal="failed", kind="model")
    add(service, tasks(1, LONG_AGO, cost_usd=10), unpriced)
    cost = service.cost(Selection())
    waste = next(shown for shown in headlines(cost) if shown.label == "Waste")
    assert (waste.value, cost["waste"]["findings_usd"]) == ("unknown", 0)
    assert waste.notes[:2] == ["", "unknown on failed tasks"]
