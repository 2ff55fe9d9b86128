from datetime import UTC, datetime, timedelta

import pytest

from steptrace_analysis.contract.service import Selection
from steptrace_analysis.review.shapes import Contrast
from tests.analysis.made_steps import numbered, write


@pytest.mark.parametrize(("minutes", "found"), [(1, []), (31, ["unknown_side_effect"])])
def test_a_write_under_way_is_in_doubt_once_its_task_is_abandoned(service, minutes, found):
    at = (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()
    steps = [{"kind": "task", "started_at": at}, write(result=..., started_at=at)]
    service.add_steps(numbered(steps))
    for task in (service.get_task("t"), service.get_outline("t"), *service.iter_tasks(Selection())):
        assert task["finding_types"] == [finding["type"] for finding in task["findings"]] == found
        assert ("pay has no result" in task["diagnosis"]["sentence"]) == bool(found)
    for query in ("finding:unknown_side_effect", "first_finding:unknown_side_effect"):
        assert len(service.find_tasks(Selection(query))["tasks"]) == len(found)
    assert len(service.review(Selection(), Contrast())["findings"]) == len(found)
