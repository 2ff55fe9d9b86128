from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from steptrace_analysis.contract.records import Record
from steptrace_analysis.contract.service import Selection
from steptrace_analysis.settings.schema import Settings
from steptrace_app.service.local import LocalService
from steptrace_store.engines.opening import open_engine

CALL = {"task_id": "t", "model": "ours", "input_tokens": 10**6, "ts": "2026-11-05T09:00:00Z"}


def opened(path, **settings):
    return closing(LocalService(open_engine(str(path / "a.duckdb")), Settings(**settings)))


def test_what_was_pending_at_a_stop_is_assembled_after_it(tmp_path):
    with opened(tmp_path) as service:
        service.add_steps([CALL])
    with closing(open_engine(str(tmp_path / "a.duckdb"))) as engine:
        assert len(engine.pending()) == 1
    with opened(tmp_path) as service:
        assert service.get_outline("t")["model_calls"] == 1


def test_a_price_added_later_reaches_old_calls(tmp_path):
    with opened(tmp_path) as service:
        service.add_steps([CALL])
        assert service.stats(Selection())["cost_usd"] is None
    price = {"model": "ours", "input": 3, "output": 9, "since": "2026-01-01"}
    with opened(tmp_path, prices=[price]) as service:
        assert service.status()["rebuilding"]
    with opened(tmp_path, prices=[price]) as service:
        service.pipeline.rebuild()
        assert service.stats(Selection())["cost_usd"] == 3
        assert not service.status()["rebuilding"]


def test_each_sender_reads_its_own_write(service):
    service.pipeline.start_worker()

    def send_and_read(sender):
        counts = []
        for seq in range(4):
            service.add_steps([{"task_id": f"t{sender}", "seq": seq}])
            counts.append(service.get_outline(f"t{sender}")["step_count"])
        return counts

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(send_and_read, range(6))) == [[1, 2, 3, 4]] * 6


def test_a_task_that_fits_no_row_is_set_aside_and_stops_nothing(service):
    step = {"task_id": "huge", "step_id": "s", "input_tokens": 10**30}
    service.add_records([Record("step", "huge", "s", step)])
    service.add_steps([CALL])
    assert service.stats(Selection())["tasks"] == 1
    assert [problem["source"] for problem in service.status()["set_aside"]] == ["huge"]
