import importlib.util
import json
import re
import sys

import pytest

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.service import Selection
from steptrace_analysis.review.shapes import Contrast
from steptrace_analysis.review.sheets import sheets
from steptrace_app.report.render import render
from steptrace_collector.importers.reader import read_source
from steptrace_collector.importers.sources import find_sources
from steptrace_collector.otlp.decode import decode_protobuf
from tests.app.traffic import add, listed, tasks
from tests.commands import run
from tests.support import shared

WEEK = Selection(since="2026-11-09", until="2026-11-16")
ODD = '退款 "x" | <img src=x> [a](http://a.example) *,b'


def change(review, name):
    return next(change for change in review["changes"] if change["metric"] == name)


def add_regression(service):
    """From Thursday, half of the oddly named agent's tasks fail."""
    for day in range(2, 16):
        at, bad = f"2026-11-{day:02d}T10:00:00Z", 6 if day >= 12 else 0
        own = {"goal": "refund", "tool_name": "pay", "agent_id": ODD, "cost_usd": 0.02}
        add(
            service,
            tasks(12 - bad, at, **own),
            tasks(bad, at, **own, terminal="failed", error_code="REFUSED"),
            tasks(11, at, goal="status", agent_id="desk", latency_ms=100 * day),
            tasks(1, at, goal="status", terminal="escalated", policy_result="deny"),
        )


def import_files(service, *paths):
    for source in find_sources(list(map(str, paths))):
        for chunk in read_source(source):
            service.add_records(chunk.records)


def test_a_regression_is_explained_dated_and_leads_to_its_tasks(service):
    add_regression(service)
    add(service, tasks(50, "2026-11-10", terminal="failed", origin="replay"))
    review = service.review(WEEK, Contrast())

    moved = change(review, "success_rate")
    assert (moved["before"], moved["after"], moved["significant"]) == (161 / 168, 137 / 168, True)
    cause, *symptoms = moved["causes"]
    assert (cause["kind"], cause["dimension"], cause["value"]) == ("segment", "agent", ODD)
    assert (cause["began"], cause["share_of_change"]) == ("2026-11-12", 1)
    assert [service.get_task(i)["success"] for i in cause["examples"]] == [False] * 3
    assert [(s["dimension"], s["value"]) for s in symptoms] == [
        ("tool", "pay"),
        ("error_code", "REFUSED"),
    ]
    assert [listed(service, c["search"]) for c in (moved, *moved["causes"])] == [31, 84, 24, 24]
    assert not change(review, "escalation_rate")["significant"]
    assert [(f["error_code"], f["course"]) for f in review["failures"]] == [
        ("REFUSED", "new"),
        (None, "steady"),
    ]
    for row in review["failures"] + review["outcomes"]:
        assert listed(service, row["search"]) == row["after"]
    for path in review["paths"]:
        assert listed(service, path["search"]) == path["tasks"]
    for part in review["tools"] + review["agents"]:
        assert listed(service, part["search"]) == part["after"]["tasks"]
    assert listed(service, change(review, "denial_rate")["search"]) == 7

    figures, stats = review["after"]["figures"], service.stats(WEEK)
    shared_names = figures.keys() & stats.keys()
    assert {"success_rate", "mean_steps", "tool_failure_rate", "cost_per_success"} <= shared_names
    assert {n: figures[n] for n in shared_names} == {n: stats[n] for n in shared_names}
    assert (figures["median_latency_ms"], figures["p95_latency_ms"]) == (0, 1500)


def test_every_success_rate_says_what_its_successes_rest_on(service):
    own = {"agent_id": "desk", "tool_name": "pay"}
    storm = {"task_id": "storm", "tool_args": {}, "error_code": "NO", "started_at": "2026-11-10"}
    add(
        service,
        tasks(5, "2026-11-03", **own),
        tasks(3, "2026-11-10", **own, success=True),
        tasks(4, "2026-11-10", **own, success=False),
        [storm | own | {"seq": n} for n in range(3)],
        [{"task_id": "storm", "kind": "task", "started_at": "2026-11-10", "terminal": "completed"}],
    )
    shown = {sheet.title: sheet.rows for sheet in sheets(service.review(WEEK, Contrast()))}
    assert shown["Agents"][0][2:5] == ["100.0% → 50.0%", "0/5/0 → 3/1/0", "0 → 1"]
    assert [row[3:] for row in shown["Commonest paths"]] == [
        ["0/5/0 → 3/0/0", "0 → 0"],
        ["0/0/0 → 0/1/0", "0 → 1"],
    ]
    found = next(row[3] for row in shown["All figures"] if row[0] == "Successes with findings")
    assert (found.text, listed(service, found.search)) == ("1", 1)


def test_a_quiet_week_and_an_empty_one_say_so(service):
    assert service.review(Selection(), Contrast())["summary"].startswith("Too few tasks")
    assert "unknown" in render(service, Selection(), Contrast(), "html", "http://127.0.0.1:1")
    add(
        service,
        tasks(20, "2020-01-01"),
        tasks(20, "2020-01-08"),
        tasks(1, "2020-01-08", terminal=None),
    )
    review = service.review(Selection(), Contrast())
    assert review["after"]["title"] == "2020-01-02 to 2020-01-08"
    assert review["summary"].startswith("No real change")
    assert (review["after"]["tasks"], review["after"]["rated"]) == (21, 20)


def test_weeks_days_and_links_follow_the_time_zone_across_a_clock_change(restart):
    service = restart(timezone="America/Los_Angeles")
    # The clocks went back on 1 November, so the week from 26 October has 169 hours.
    for at in (
        *("2026-10-18T23:30-07:00", "2026-10-19T00:00-07:00", "2026-10-25T23:59-07:00"),
        *("2026-10-26T00:00-07:00", "2026-11-01T01:30-07:00", "2026-11-01T23:30-08:00"),
        "2026-11-02T00:00-08:00",
    ):
        add(service, tasks(1, at, cost_usd=1))
    week = Selection(since="2026-10-26", until="2026-11-02")
    review = service.review(week, Contrast())

    assert review["timezone"] == "America/Los_Angeles"
    assert [
        (
            side["title"],
            side["tasks"],
            listed(service, side["search"]),
            [p["key"] for p in side["trend"]],
        )
        for side in (review["before"], review["after"])
    ] == [
        ("2026-10-19 to 2026-10-25", 2, 2, ["2026-10-19", "2026-10-25"]),
        ("2026-10-26 to 2026-11-01", 3, 3, ["2026-10-26", "2026-11-01"]),
    ]
    days = [(row["day"], row["cost_usd"]) for row in service.spend_rows(week)]
    assert days == [("2026-10-26", 1), ("2026-11-01", 2)]


def test_scores_are_compared_and_verdicts_leave_the_queue(service):
    old, new = tasks(20, "2026-11-03"), tasks(20, "2026-11-10")
    add(service, old, new, tasks(1, "2026-11-10", terminal="awaiting_approval"))
    stars = [(t, 5) for t in old] + [(t, 2) for t in new]
    service.add_scores([{"task_id": t["task_id"], "name": "满意 度", "value": v} for t, v in stars])
    queue = [task["task_id"] for task in service.sample(WEEK, limit=50)]
    assert sorted(queue) == [task["task_id"] for task in new] != queue

    service.add_scores([{"task_id": queue[0], "name": "success", "value": False}])
    review = service.review(WEEK, Contrast())
    assert [task["task_id"] for task in service.sample(WEEK, limit=50)] == queue[1:]
    assert review["after"]["success_rate"] == 0.95
    score = change(review, "score.满意 度")
    assert (score["before"], score["after"], score["significant"]) == (5, 2, True)
    assert listed(service, score["search"]) == 20


@pytest.mark.parametrize(
    ("selection", "contrast", "message"),
    [
        (Selection(since="2026-11-09", until="2026-11-02"), Contrast(), "must be before until"),
        (Selection(since="0001-01-02"), Contrast(), "too far back"),
        (Selection(since="soon"), Contrast(), "since: 'soon' is not a time"),
        (Selection(), Contrast("version"), "two values of version, and the tasks have '1'"),
        (Selection(), Contrast("version", after="3"), "no task has the version '3'"),
        (Selection(), Contrast(before="1"), "add compare"),
    ],
)
def test_a_review_that_cannot_be_made_says_why(service, selection, contrast, message):
    add(service, tasks(1, "2026-11-10", version="1"))
    with pytest.raises(BadInputError, match=message):
        service.review(selection, contrast)


def test_reports_keep_text_as_text_and_agree_with_the_api(server, tmp_path):
    add_regression(server.service)
    q = "goal:status,refund"
    options = ["--url", server.url, "--since", WEEK.since, "--until", WEEK.until, "-q", q]
    params = {"since": WEEK.since, "until": WEEK.until, "q": q}
    review = server.http.get("/v1/review", params=params).json()
    assert json.loads(run("report", "--format", "json", *options).stdout) == review

    assert run("report", "-o", tmp_path / "week.html", *options).returncode == 0
    page = (tmp_path / "week.html").read_text("utf-8")
    markdown = server.http.get("/v1/report", params=params | {"format": "md"}).text
    for text in (page, markdown):
        assert review["changes"][0]["summary"] in text
        assert "Success rate fell from 95.8% to 81.5%." in text
    assert "&lt;img src=x&gt;" in page
    assert page.count("<svg") == 4
    assert not re.search(r"<(script|link|img|iframe)|url\(|@import", page)
    assert all(link.startswith(server.url) for link in re.findall(r'href="([^"]*)', page))
    assert r'退款 "x" \| \<img src=x\> \[a\](http\://a.example) \*,b' in markdown


def test_two_models_of_tau2_bench_compare_with_an_unknown_cost(service):
    import_files(service, *shared("corpus/tau2-bench").glob("*.json"))
    review = service.review(Selection(), Contrast("model", before="gpt-4.1"))
    assert [
        (s["succeeded"], s["rated"], s["cost_usd"]) for s in (review["before"], review["after"])
    ] == [
        (18, 40, pytest.approx(3.1110, abs=1e-4)),
        (30, 40, None),
    ]
    markdown = render(service, Selection(), Contrast("version"), "md", "http://127.0.0.1:1")
    plain = re.sub(r"\[(.*?)\]\(http[^)]*\)", r"\1", markdown)
    assert "| Succeeded |  | 30 of 40 | 18 of 40 |" in plain  # The fine-tune was run first.
    assert "| Cost |  | unknown | $3.11 |" in plain


def test_the_load_generators_regression_is_explained(service, monkeypatch):
    spec = importlib.util.spec_from_file_location("otlp_load", shared("tools/otlp_load.py"))
    load = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "otlp_load", load)
    spec.loader.exec_module(load)
    for batch in load.build_batches(load.generate_traces(load.Workload(traces=1000, text_bytes=8))):
        service.add_records(decode_protobuf("traces", batch.body).records)

    changes = service.changes(Selection(), Contrast())
    for name in ("success_rate", "tool_failure_rate"):
        causes = [(c["dimension"], c["value"]) for c in change(changes, name)["causes"]]
        assert set(causes[:2]) == {("tool", "query_orders"), ("version", "v2")}
