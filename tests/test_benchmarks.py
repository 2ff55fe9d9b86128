"""The benchmarks are run by hand. These are the parts that a change elsewhere could spoil."""

from benchmarks.harness.growing import add_copies
from benchmarks.harness.load import Load, Totals
from benchmarks.harness.workloads import NEEDLE, chat
from steptrace_analysis.contract.service import Selection
from steptrace_app.service.connect import connect
from steptrace_collector.otlp.decode import decode_protobuf


def test_a_workload_and_its_copies_hold_what_they_claim(tmp_path):
    db, load = str(tmp_path / "a.duckdb"), list(Load(chat(60), 25))
    sent = Totals.of([request.totals for request in load])
    with connect(db, create=True) as service:
        for request in load:
            service.add_records(decode_protobuf("traces", request.body).records)
        found = [task["task_id"] for task in service.find_tasks(Selection(NEEDLE))["tasks"]]
        assert found == [task.task_id for r in load for task in r.tasks if task.has_needle] != []

    add_copies(db, 2)

    with connect(db) as service:
        stats = service.stats(Selection())
        stored = stats["tasks"] + stats["steps"], stats["input_tokens"], stats["output_tokens"]
        assert stored == Totals.of([sent] * 3)
        (oldest,) = service.find_tasks(Selection(), sort="oldest", limit=1)["tasks"]
        assert service.get_outline(oldest["trace_ids"][0])["task_id"] == oldest["task_id"]
        assert oldest["task_id"] not in {task.task_id for r in load for task in r.tasks}
