from concurrent.futures import ThreadPoolExecutor

from steptrace_analysis.contract.service import Selection
from steptrace_store.queries import figures


def test_its_parts_add_up_though_a_task_arrives_after_each_query(service, monkeypatch):
    task_stats, sent = figures.task_stats, []

    def send():
        sent.append(task_id := f"t{len(sent)}")
        service.add_steps([{"task_id": task_id, "tool_name": "pay", "terminal": "failed"}])
        service.pipeline.settle()

    def and_then_send(*arguments):
        stats = task_stats(*arguments)
        with ThreadPoolExecutor(1) as other:
            other.submit(send).result()
        return stats

    send()
    monkeypatch.setattr(figures, "task_stats", and_then_send)
    page = service.overview(Selection())
    assert len(sent) == 5
    for part in ("periods", "step_counts", "breakdown"):
        assert [group["tasks"] for group in page[part]] == [page["stats"]["tasks"]] == [1]
    assert (page["tools"][0]["calls"], len(page["failures"])) == (1, 1)
