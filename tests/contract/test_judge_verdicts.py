import pytest

from steptrace_analysis.contract.service import Selection
from steptrace_analysis.review.shapes import Contrast


def give(service, source, day, **verdicts):
    own = {"name": "success", "source": source, "created_at": f"2026-01-0{day}"}
    service.add_scores([own | {"task_id": name, "value": v} for name, v in verdicts.items()])


def test_people_outrank_judges_and_measure_them(service):
    service.add_steps([{"task_id": name, "terminal": "completed"} for name in "abcdefg"])
    give(service, "sample", 1, a=True, b=False, c=False, d=True)
    give(service, "dashboard", 1, e=True)
    give(service, "judge:one", 2, a=True, b=False, c=True, d=False, e=False, f=False)
    give(service, "judge:two", 3, f=True)
    tasks = service.find_tasks(Selection())["tasks"]
    assert {task["task_id"] for task in tasks if task["success"]} == set("adeg")
    assert {t["task_id"]: t["judged_by"] for t in tasks if t["judged_by"]} == {"f": "one"}
    assert service.stats(Selection())["rated_by_judge"] == 1
    assert service.review(Selection(), Contrast())["after"]["rated_by_judge"] == 1
    assert {task["task_id"] for task in service.sample(Selection())} == set("fg")
    one, two = service.agreement(Selection())
    figures = ("tasks", "checked", "agreed", "missed_failures", "false_alarms")
    assert [one[name] for name in figures] == [6, 4, 2, 1, 1]
    assert one["interval"] == pytest.approx([0.15, 0.85], abs=0.001)
    assert (two["judge"], two["checked"], two["interval"]) == ("two", 0, None)
    assert service.agreement(Selection("id:a"))[0]["agreed"] == 1
