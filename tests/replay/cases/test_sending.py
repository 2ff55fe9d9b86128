"""Stored trials, as the Evals page reads them."""

from types import SimpleNamespace

import pytest

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.service import Selection
from steptrace_analysis.evals.results import as_tested, reason
from steptrace_analysis.evals.runs import arrange
from steptrace_replay.cases.judging import not_run
from steptrace_replay.cases.sending import Outbox

TRIALS = Selection("origin:eval")


def read(service):
    trials = service.find_tasks(TRIALS, limit=100)["tasks"]
    return arrange(as_tested(service, TRIALS, trials, service.settings))


def add(outbox, case_id, status, steps=0, **fields):
    trial = not_run("no module", "", 0) | ({} if status == "error" else {"error": None})
    task = {"step_id": "task", "kind": "task", "terminal": "completed"} | fields
    events = [task, *({"step_id": str(n), "tool_name": "look"} for n in range(steps))]
    outbox.add(SimpleNamespace(case_id=case_id), trial | {"status": status}, events)


def judge(service, task_id, value, **fields):
    service.add_scores([{"task_id": task_id, "name": "success", "value": value} | fields])


def test_a_trial_that_could_not_run_is_in_no_rate_and_has_the_version_of_its_run(service):
    outbox = Outbox(None, "shop:agent")
    add(outbox, "a", "error")
    add(outbox, "a", "passed", version="v2")
    outbox.send(service)

    [(version, cells)] = read(service).items()
    assert (version, cells["a"].rate, cells["a"].passes) == ("v2", 1, False)
    assert reason(service, cells["a"].telling) == "no module"
    assert service.get_step(cells["a"].telling["task_id"], "task")["error_message"] == "no module"
    assert [service.stats(TRIALS)[name] for name in ("tasks", "rated")] == [2, 1]


def test_a_run_that_is_partly_sent_keeps_its_size(service):
    def add_steps(events):
        if any(event["case_id"] == "b" and "success" in event for event in events):
            raise BadInputError("the server is gone")
        return service.add_steps(events)

    outbox = Outbox("v1", "shop:agent")
    add(outbox, "a", "passed", steps=500)
    add(outbox, "b", "passed")
    with pytest.raises(BadInputError):
        outbox.send(SimpleNamespace(add_steps=add_steps, add_scores=service.add_scores))
    judge(service, read(service)["v1"]["b"].telling["task_id"], True)

    cells = read(service)["v1"]
    assert {case: cell.rate for case, cell in cells.items()} == {"a": 1, "b": None}
    assert "did not receive" in reason(service, cells["b"].telling)


@pytest.mark.parametrize("task_id", ["eval-0123456789ab-1", "from-another-harness"])
@pytest.mark.parametrize("on_step", [True, False])
@pytest.mark.parametrize("later", [True, False])
def test_a_later_verdict_rewrites_no_stored_result(service, task_id, on_step, later):
    trial = {"task_id": task_id, "origin": "eval", "case_id": "a", "terminal": "completed"}
    service.add_steps([trial | ({"success": False} if on_step else {})])
    judge(service, task_id, False, source="eval", comment="Expected: x", created_at="2026-01-01")
    judge(service, task_id, later, comment="my opinion")

    cell = read(service)[""]["a"]
    assert (cell.rate, reason(service, cell.telling)) == (0, "Expected: x")
