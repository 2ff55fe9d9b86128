import pytest

from steptrace_analysis.tasks.build import build_task
from tests.collector.otlp.corpus import RUNS, records, steps_of


@pytest.mark.parametrize("run", RUNS)
def test_only_storms_have_a_finding_and_the_diagnosis_opens_on_the_fault(run):
    task = build_task("t", steps_of(records(run)))
    focus = next(s for s in task["steps"] if s["step_id"] == task["diagnosis"]["step_id"])
    if "storm" in run:
        storm, *others = task["findings"]
        # The write never worked, so a run that ended as completed is a false success.
        ending = ["false_success"] if task["outcome"] == "completed" else []
        assert [finding["type"] for finding in others] == ending
        assert (storm["type"], len(storm["step_ids"])) == ("retry_storm", 3)
        assert 0 < storm["wasted_cost_usd"] < task["cost_usd"]
        assert focus["tool_name"] == "compensate_order"
    else:
        assert task["findings"] == []
    if "model_error" in run:
        assert task["diagnosis"]["sentence"].startswith("Failed after 3 steps: a ")
        assert focus["kind"] == "model" and "error_message" in focus
