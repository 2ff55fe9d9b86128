"""Several collectors on one database, interleaved at the worst moments."""

import random
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from steptrace_analysis.contract.errors import UnavailableError
from steptrace_analysis.contract.service import Deletion, Selection
from steptrace_app.alerts.webhook import Webhook
from steptrace_collector.pipeline import appender, shared
from steptrace_store.engines.clickhouse import engine as clickhouse
from steptrace_store.engines.locations import parse_location
from steptrace_store.engines.protocol import Put, Remove, Replace
from tests.app.traffic import add, tasks
from tests.contract.conftest import SHARED, opened
from tests.contract.contents import all_text
from tests.spans import AGENT, CHAT, records, span, trace_id

ALL = Selection("origin:*")
CALL = {"task_id": "t", "model": "ours", "input_tokens": 10**6, "ts": "2026-11-05T09:00:00Z"}
PRICES = [{"model": "ours", "input": 3, "output": 9, "since": "2026-01-01"}]


@pytest.fixture(scope="module", params=SHARED)
def engine_name(request):
    return request.param


@pytest.fixture(autouse=True)
def impatient_readers(monkeypatch):
    monkeypatch.setattr(shared, "READER_PATIENCE_S", -1)


def steps_by_task(service):
    return {task["task_id"]: task["step_count"] for task in service.find_tasks(ALL)["tasks"]}


@contextmanager
def overtaken(service, kind, meanwhile):
    """``meanwhile`` runs just before the service first writes a change of this kind."""
    engine, left = service._engine, [meanwhile]

    def write(changes):
        if left and any(isinstance(change, kind) for change in changes):
            left.pop()()
        type(engine).write(engine, changes)

    engine.write = write
    try:
        yield
    finally:
        del engine.write
    assert not left


def die():
    raise UnavailableError("died")


def test_spans_scattered_over_collectors_give_the_figures_of_one(start, new_db):
    sent = records(
        *(span(trace, n, CHAT, parent=1) for trace in (1, 2, 3) for n in (2, 3)),
        span(1, 1, {**AGENT, "task.id": "resumed"}),
        span(2, 1, {**AGENT, "task.id": "resumed"}),
        span(3, 1, AGENT),
    )
    with new_db("duckdb") as file, opened(file) as alone:
        alone.add_records(sent)
        expected = alone.find_tasks(ALL), alone.stats(ALL), alone.get_outline("resumed")
    collectors, rng = [start(), start()], random.Random(1)
    children, roots = sent[:6], sent[6:]
    for n, part in enumerate([children[:3], children[2:], roots[:1], rng.sample(sent, 9)]):
        collectors[n % 2].add_records(part)
        if n == 1:  # Each trace is still its own task.
            assert set(steps_by_task(collectors[0])) == set(map(trace_id, (1, 2, 3)))
    reader = collectors[0]
    assert (reader.find_tasks(ALL), reader.stats(ALL), reader.get_outline("resumed")) == expected


def test_a_slower_collector_overwrites_nothing_whatever_the_clocks_say(start, monkeypatch):
    slow, fast = start(), start()
    slow.add_records(records(span(1, 2, CHAT, parent=1)))

    def catch_up():
        # An hour behind: its batch is not the newest, and its clock cannot rank it higher.
        ticks = count(clickhouse.time.time_ns() - 3600 * 10**9, 1000)
        with monkeypatch.context() as patch:
            patch.setattr(clickhouse.time, "time_ns", lambda: next(ticks))
            fast.add_records(records(span(1, 1, {**AGENT, "task.id": "t"}), span(1, 3, CHAT)))
            fast.pipeline.settle()

    with overtaken(slow, Replace, catch_up):
        slow.pipeline.settle()
    assert steps_by_task(slow) == {"t": 2}


def test_two_batches_with_one_number_are_both_assembled(start, monkeypatch):
    monkeypatch.setattr(appender.Appender, "_tick", lambda self: 1_793_869_200 * 10**9)
    first, second = start(), start()
    first.add_steps([{"task_id": "a"}])
    with overtaken(first, Replace, lambda: second.add_steps([{"task_id": "b"}])):
        first.pipeline.settle()
    assert steps_by_task(first) == {"a": 1, "b": 1}


def test_a_death_at_any_write_leaves_nothing_unfinished(start, monkeypatch):
    monkeypatch.setattr(clickhouse, "GIVEN_UP_AFTER_S", 0)
    dying, survivor = start(), start()
    connections = dying._engine._connections
    # In order: the announcement, the records, their mark, the token, the rows, the finished mark.
    for fatal in range(6):
        writes = count()

        def insert(*arguments, fatal=fatal, writes=writes):
            if next(writes) == fatal:
                die()
            type(connections).insert(connections, *arguments)

        connections.insert = insert
        with pytest.raises(UnavailableError, match="died"):
            dying.add_steps([{"task_id": f"t{fatal}"}])
            dying.pipeline.settle()
    monkeypatch.setattr(shared, "WORKER_PATIENCE_S", 0.05)
    survivor.pipeline.start_worker()
    while survivor._engine.pending():  # No reader helps.
        survivor.pipeline._closing.wait(0.1)
    stored = {record.stream for record in survivor.export(Selection())}
    assert stored == set(steps_by_task(survivor)) == {"t2", "t3", "t4", "t5"}


def test_a_deletion_is_not_undone_and_spares_what_arrives_during_it(start):
    slow, deleter = start(), start()
    slow.add_steps([{"task_id": name, "seq": 0} for name in ("gone", "back")])

    def delete():
        def send():
            sender = start()
            sender.add_steps([{"task_id": "back", "seq": n} for n in (1, 2)])
            sender.pipeline.settle()

        with overtaken(deleter, Remove, send):
            deleter.delete(Deletion(before="2099-01-01"))

    with overtaken(slow, Replace, delete):
        slow.pipeline.settle()
    assert steps_by_task(slow) == {"back": 2}


def test_an_expiry_that_was_cut_short_is_finished_by_the_next(start, db):
    service = start(retention={"payload_days": 1e-9})
    service.add_records(records(span(1, 1, {**CHAT, "note": "private"})))
    with overtaken(service, Remove, die), suppress(UnavailableError):
        service.lifecycle.apply_retention_hourly()
    start(retention={"payload_days": 1e-9}).lifecycle.apply_retention()
    assert "private" not in all_text(service, db)
    assert steps_by_task(service) == {trace_id(1): 1}


def test_one_server_gets_each_hours_retention(start):
    one, other = start()._engine, start()._engine
    asked = [(one, "9"), (other, "9"), (other, "10"), (one, "10"), (one, "9")]
    won = [engine.claim("retention", hour) for engine, hour in asked]
    assert won == [True, False, True, False, False]


def test_other_settings_rebuild_only_when_asked_and_then_outrank_older_rows(start):
    old = start()
    old.add_steps([CALL])
    new = start(prices=PRICES)
    assert not new.status()["rebuilding"]
    old.add_steps([CALL])
    with overtaken(old, Replace, new.rebuild):
        old.pipeline.settle()
    assert start().stats(ALL)["cost_usd"] == 3
    assert not old.status()["rebuilding"]


def test_an_alert_fires_once_and_each_message_is_sent_once(start, monkeypatch):
    now = datetime(2026, 11, 20, 8, tzinfo=UTC)
    rule = {"name": "Low", "kind": "threshold", "metric": "success_rate", "below": 0.8}
    alerts = {"rules": [rule], "webhook": "http://127.0.0.1:1", "resolve_after": "0s"}
    one, other = start(alerts=alerts), start(alerts=alerts)
    first, second = (service.alert_watcher("http://127.0.0.1:1") for service in (one, other))
    add(one, tasks(20, now - timedelta(minutes=5), terminal="failed"))
    with overtaken(one, Put, lambda: second.check(now)):
        first.check(now)
    assert len(one.alerts()) == 1

    sent = []

    def post(webhook, message):
        sent.append(message["state"])
        if len(sent) == 1:  # While this is on its way, the other server resolves the alert.
            add(one, tasks(200, now - timedelta(minutes=5)))
            first.check(now)
            first.deliver(now)

    monkeypatch.setattr(Webhook, "post", post)
    with overtaken(one, Put, lambda: second.deliver(now)):
        first.deliver(now)
    first.deliver(now + timedelta(hours=1))
    assert sent == ["firing", "resolved"]
    assert [alert["delivery"]["waiting"] for alert in other.alerts()] == [[]]


def test_a_task_that_moves_out_of_a_period_leaves_it_without_a_merge(start, db, monkeypatch):
    """Its two rows lie in the partitions of different months, so no merge will ever join them."""
    service = start()
    for month, day in ((0, "2026-11-05"), (1, "2026-10-05")):
        batch = (1_793_869_200 + month * 31 * 86400) * 10**9
        monkeypatch.setattr(appender.Appender, "_tick", lambda self, batch=batch: batch)
        service.add_steps([{"task_id": "t", "ts": day, "tool_name": "pay"}])
        assert service.stats(Selection(since="2026-11-01"))["tasks"] == 1 - month
    location = parse_location(db)
    if not getattr(location, "cluster", None):  # Merged parts have statistics to be skipped by.
        service._engine._connections.run(f"OPTIMIZE TABLE {location.database}.assembled FINAL")
    assert service.stats(Selection(since="2026-11-01"))["tasks"] == 0
    assert service.stats(Selection("steps:1"))["tasks"] == 0
    (tool,) = service.overview(Selection(since="2026-10-01"))["tools"]
    assert tool["calls"] == 2


def test_a_task_that_grows_while_it_is_read_keeps_its_steps(start):
    reader, sender = start(), start()
    sender.add_steps([{"task_id": "t", "seq": 0}])

    def query(statement, **options):
        rows = type(reader._engine).query(reader._engine, statement, **options)
        if "notes" in statement.selected_columns:  # The summary has been read, but no step.
            sender.add_steps([{"task_id": "t", "seq": 1}])
            sender.pipeline.settle()
        return rows

    reader._engine.query = query
    assert [step["seq"] for step in reader.get_outline("t")["steps"]] == [0, 1]
