import csv
import io
import tomllib
from datetime import UTC, date, datetime, timedelta

import pytest
from pydantic import ValidationError

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.service import Selection
from steptrace_analysis.cost.estimates import projection
from steptrace_analysis.cost.sheets import headlines
from steptrace_analysis.cost.spreadsheet import spend_csv
from steptrace_analysis.settings.schema import Settings
from tests.app.traffic import add, listed, tasks

AT = "2026-11-05T09:00:00Z"
MILLION = {"kind": "model", "input_tokens": 1_000_000, "output_tokens": 0}


def test_a_price_added_later_reaches_back_to_its_start_date(restart):
    service = restart()
    own = {**MILLION, "model": 'own "模型"'}
    add(service, tasks(1, "2026-10-01", **own), tasks(2, AT, **own))
    cost = service.cost(Selection())
    assert (cost["cost_usd"], cost["unpriced_calls"], cost["waste"]["total_usd"]) == (None, 3, None)
    assert listed(service, cost["unpriced"][0]["search"]) == 3
    lines = tomllib.loads(cost["price_lines"])
    with pytest.raises(ValidationError):
        Settings(**lines)

    price = lines["prices"][0] | {"input": 2, "output": 8, "since": date(2026, 11, 1)}
    cost = restart(prices=[price]).cost(Selection())
    assert (cost["cost_usd"], cost["unpriced_calls"], cost["cost_per_success"]) == (4, 1, 2)


def test_spend_is_dated_by_call_and_replays_have_their_own(service):
    step = {"task_id": "overnight", "kind": "model", "model": "m", "agent_id": "lead"}
    add(
        service,
        [step | {"started_at": "2026-11-04T23:59:00Z", "cost_usd": 1}],
        [step | {"started_at": "2026-11-05T00:01:00Z", "cost_usd": 2, "agent_id": "aide"}],
        tasks(1, AT, kind="model", origin="replay", cost_usd=4),
        tasks(1, AT, kind="model", origin="eval", cost_usd=8, replayed=True),
    )
    cost = service.cost(Selection(since="2026-11-05", until="2026-11-06"))
    assert cost["cost_usd"] == 2
    assert [(g["value"], g["cost_usd"]) for g in cost["by"]["agent"]["groups"]] == [("aide", 2)]
    assert [(g["value"], g["cost_usd"]) for g in cost["other_origins"]] == [("replay", 4)]
    groups = [g for part in cost["by"].values() for g in part["groups"]]
    for group in groups + cost["other_origins"] + cost["dearest"]:
        assert listed(service, group["search"]) == 1


def test_a_call_that_names_no_model_leads_to_its_task(service):
    call = {"task_id": "t", "kind": "model", "started_at": AT}
    add(service, [call | {"model": "m", "cost_usd": 1}, call | {"error_type": "ConnectionError"}])
    add(service, tasks(1, AT, tool_name="free"))
    groups = service.cost(Selection())["by"]["model"]["groups"]
    found = [service.find_tasks(Selection(**group["search"]))["tasks"] for group in groups]
    assert [group["value"] for group in groups] == ["m", None]
    assert [[task["task_id"] for task in some] for some in found] == [["t"], ["t"]]


def test_waste_counts_each_step_once(service):
    def storm(task_id, terminal):
        call = {"tool_name": "get", "tool_args": {"id": 1}, "error_code": "NO", "cost_usd": 1}
        steps = [{"task_id": task_id, "seq": n, "started_at": AT, **call} for n in range(4)]
        return [*steps, {"task_id": task_id, "seq": 4, "started_at": AT, "terminal": terminal}]

    add(service, storm("lost", "failed"), storm("won", "completed"), tasks(1, AT, cost_usd=10))
    (finding,) = service.get_task("won")["findings"]
    repeats = finding["wasted_cost_usd"]
    assert 0 < repeats < 4
    assert service.cost(Selection())["waste"] == {
        "total_usd": 4 + repeats,
        "failed_tasks_usd": 4,
        "findings_usd": repeats,
        "findings_in_failed_tasks_usd": repeats,
    }
    assert service.stats(Selection("wasteful:true"))["tasks"] == 2


def test_the_cost_per_success_leads_to_the_tasks_that_it_counts(service):
    step = {"task_id": "overnight", "kind": "model", "cost_usd": 1}
    add(service, [step | {"started_at": at} for at in ("2026-11-04T23:59:00Z", AT)])
    add(service, tasks(1, AT, cost_usd=10))
    spend, per_success, *_ = headlines(service.cost(Selection(since="2026-11-05")))
    assert (spend.value, listed(service, spend.search)) == ("$11.00", 2)
    assert (per_success.value, listed(service, per_success.search)) == ("$10.00", 1)


def test_cache_savings_and_the_same_tokens_on_another_model(restart):
    service = restart(
        prices=[{"model": "a", "input": 4, "cached_input": 1, "cache_write": 5, "output": 0}]
    )
    cached = {"cached_input_tokens": 600_000, "cache_write_tokens": 100_000}
    add(service, tasks(1, AT, **MILLION, **cached, model="a"))
    add(service, tasks(3, AT, kind="model", model="a", input_tokens=100_000, output_tokens=50))
    assert service.cost(Selection())["cache_savings_usd"] == pytest.approx(0.6 * 3 - 0.1 * 1)

    # This model's price depends on the size of each call.
    other = {
        "model": "gemini-2.5-pro",
        "started_at": datetime.now(UTC).isoformat(),
        "origin": "eval",
    }
    repriced = service.cost(Selection(), price_as=other["model"])["repriced"]
    add(service, tasks(1, AT, **MILLION, **cached, **other))
    add(service, tasks(3, AT, kind="model", input_tokens=100_000, output_tokens=50, **other))
    assert repriced["cost_usd"] == pytest.approx(
        service.stats(Selection("origin:eval"))["cost_usd"]
    )
    assert (repriced["calls"], repriced["actual_usd"]) == (4, pytest.approx(3.5))
    with pytest.raises(BadInputError, match="no price is known for 'nothing'"):
        service.cost(Selection(), price_as="nothing")


def test_the_projection_goes_by_the_last_week_or_what_there_is_of_it():
    day = timedelta(days=1)
    assert projection(100, 70, 90 * day, 10 * day) == 200
    assert projection(20, 20, 2 * day, 10 * day) == 120
    assert projection(1, 1, day / 100, 10 * day) == 11
    assert projection(None, None, day, day) is None


def test_the_spreadsheet_holds_text_as_text_and_unknown_as_empty(service):
    add(service, tasks(1, AT, **MILLION, goal="退款,\n急", user_id="=1+1", model=" @x"))
    add(service, tasks(1, AT, goal="-2", cost_usd=0.00000001))
    content = spend_csv(service.spend_rows(Selection()))
    assert content.startswith(b"\xef\xbb\xbf")
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))
    assert [(r["goal"], r["user"], r["cost_usd"], r["unpriced_calls"]) for r in rows] == [
        ("'-2", "", "0.00000001", "0"),
        ("退款,\n急", "'=1+1", "", "1"),
    ]
    assert rows[1]["model"].startswith("'")
