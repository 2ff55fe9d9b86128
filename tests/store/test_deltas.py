import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from steptrace_analysis.contract.errors import UnavailableError
from steptrace_analysis.contract.records import Record
from steptrace_analysis.contract.service import Deletion, Selection
from steptrace_analysis.jsontext import dumps
from steptrace_analysis.settings.schema import Settings
from steptrace_app.service.local import LocalService
from steptrace_collector.pipeline import deriving
from steptrace_store.engines.opening import open_engine
from steptrace_store.records import stored
from steptrace_store.records.deltas import Encoder, read_delta, restored
from steptrace_store.schema import tables
from tests.spans import AGENT, CHAT, records, span, span_id, trace_id


@pytest.fixture
def engine(tmp_path):
    return open_engine(str(tmp_path / "a.duckdb"))


@pytest.fixture
def service(engine):
    with closing(LocalService(engine, Settings())) as service:
        yield service


def prose(seed, words=150):
    rng = random.Random(seed)
    return " ".join(f"{rng.getrandbits(20):x}退" for _ in range(words))


def history(turns, seed=""):
    return [{"role": "user", "content": prose(f"{seed}{n}")} for n in range(turns)]


def call(number, messages, trace=1, parent=None):
    sent = CHAT | {"gen_ai.input.messages": json.dumps(messages)}
    return span(trace, number, sent, parent=parent)


def stored_bytes(engine):
    rows = engine.query(sa.select(tables.records.c.body, tables.records.c.repeats))
    return sum(len(row["body"]) + len(row["repeats"] or "") for row in rows)


def found(service, text):
    return sorted(task["task_id"] for task in service.find_tasks(Selection(q=text))["tasks"])


def flattened(messages):
    return {
        f"llm.input_messages.{n}.message.{key}": value
        for n, message in enumerate(messages)
        for key, value in message.items()
    } | {"input.value": json.dumps(messages)}


SHAPES = {
    "messages": lambda messages: {"input": messages},
    "json text": lambda messages: {"input": json.dumps(messages)},
    "flattened and whole": flattened,
    "one prompt": lambda messages: {"input": "\n".join(m["content"] for m in messages)},
    "sliding window": lambda messages: {"input": [messages[0], *messages[-20:]]},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_late_call_takes_no_more_room_than_an_early_one(shape):
    encoder, sizes = Encoder(), []
    chats = {agent: history(60, agent) for agent in "abc"}
    for turns in range(1, 61):
        for place, messages in enumerate(chats.values()):
            body = SHAPES[shape](messages[:turns])
            kept, _, repeats = encoder.encode(
                Record("span", "t", "k", body), dumps(body), turns, place
            )
            sizes.append(len(kept) + len(repeats or ""))
    assert sum(sizes[-30:]) < 1.2 * sum(sizes[75:105]) < len(dumps(body)) * 30 / 3


def test_long_tool_results_do_not_push_the_history_out():
    encoder, messages = Encoder(), history(12)
    for turn in range(5, 12):
        chat = {"name": "chat", "input": messages[:turn]}
        *_, repeats = encoder.encode(Record("span", "t", "k", chat), dumps(chat), turn, 0)
        assert bool(repeats) == (turn > 5)
        for place in range(1, 12):
            tool = {"name": "read", "result": prose(f"{turn} {place}", 500)}
            encoder.encode(Record("span", "t", "k", tool), dumps(tool), turn, place)


PIECES = [*(prose(n, 20 * n) for n in range(12)), '"', "\\", "\n", "\x1e", "a" * 2000, "😀" * 300]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), min_size=4, max_size=14), max_size=6))
def test_any_cut_body_is_text_and_comes_back_as_it_was(bodies):
    encoder, whole = Encoder(), [dumps({"parts": parts, "all": "".join(parts)}) for parts in bodies]
    for place, body in enumerate(whole):
        kept, _, repeats = encoder.encode(Record("span", "t", "k", {}), body, 1, place)
        delta = repeats and read_delta(repeats)
        text = kept.decode().encode()
        assert (restored(text, delta, whole[delta.place]) if delta else text) == body


def test_every_way_of_reading_gives_the_whole_history(service, engine, monkeypatch):
    monkeypatch.setattr("steptrace_app.service.payloads._SMALL_TASK_RECORDS", 0)
    monkeypatch.setattr("steptrace_store.records.exporting._RECORDS_AT_ONCE", 4)
    messages = history(20)
    sent = records(*(call(n, messages[:n]) for n in range(1, 21)))
    for start in range(0, 20, 3):
        service.add_records(sent[start : start + 3])
    assert stored_bytes(engine) < sum(len(dumps(record.body)) for record in sent) / 3
    steps = service.get_task(trace_id(1))["steps"]
    assert [step["input"] for step in steps] == [messages[:n] for n in range(1, 21)]
    assert service.get_step(trace_id(1), span_id(19))["input"] == messages[:19]
    exported = sorted(service.export(Selection()), key=lambda record: record.key)
    assert [record.body for record in exported] == [record.body for record in sent]


def test_a_phrase_that_is_partly_repeated_is_found(service):
    start = history(4)
    for n in (1, 2):
        last = {"role": "user", "content": f"{prose('long', 100)} order A-100{n}"}
        service.add_records(records(call(n, [*start, last])))
    assert found(service, f'"{prose("long", 100)[-300:].strip()} order A-1002"') == [trace_id(1)]


def test_tasks_in_one_trace_are_found_and_deleted_apart(service, engine):
    rules = [*history(4, "rules"), {"role": "user", "content": "never refund twice"}, *history(2)]
    for n, name in ((10, "a"), (20, "b"), (30, "c")):
        own = [*rules, {"role": "user", "content": f"secret-of-{name}"}]
        root = span(1, n, AGENT | {"task.id": name})
        service.add_records(records(call(n + 1, own, parent=n), call(n + 2, own, parent=n), root))
    assert stored_bytes(engine) < 3 * len(json.dumps(rules))
    assert found(service, '"never refund twice"') == ["a", "b", "c"]
    assert found(service, "secret-of-b") == ["b"]
    before = service.get_task("c")["steps"]
    for name in "ab":
        service.delete(Deletion(task_ids=(name,)))
        assert service.get_task("c")["steps"] == before
        assert not any(f"secret-of-{name}" in str(r.body) for r in service.export(Selection()))
    assert found(service, '"never refund twice"') == ["c"]


def test_nothing_refers_to_a_record_that_was_deleted_or_never_written(service, engine, monkeypatch):
    messages = history(8)
    service.add_records(records(call(1, messages[:6])))
    service.delete(Deletion(task_ids=(trace_id(1),)))

    def fail(_):
        raise UnavailableError("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(engine, "write", fail)
        service.add_records(records(call(1, messages[:7], trace=2)))
    service.add_records(records(call(2, messages), call(2, messages, trace=2)))
    for trace in (1, 2):
        assert [step["input"] for step in service.get_task(trace_id(trace))["steps"]] == [messages]


def test_a_body_that_differs_in_many_places_takes_linear_work():
    class Counted(bytes):
        scanned = 0

        def find(self, anchor, start=0, end=None):
            found = super().find(anchor, start, end)
            self.scanned += (found if found >= 0 else min(end or len(self), len(self))) - start
            return found

    rows = [{f"f{k}": prose(f"{n} {k}", 8) for k in range(12)} for n in range(400)]
    base, body = (
        dumps([row | {"at": prose(f"{day} {n}", 12)} for n, row in enumerate(rows)]) for day in "ab"
    )
    encoder, record, counted = Encoder(), Record("span", "t", "k", {}), Counted(base)
    encoder.encode(record, counted, 1, 0)
    kept, _, repeats = encoder.encode(record, body, 2, 0)
    assert len(kept) < 0.6 * len(body)
    assert restored(kept, read_delta(repeats), base) == body
    assert counted.scanned < 200 * len(base)


def test_a_deleted_tasks_unreadable_span_goes_with_it_and_harms_no_other(
    service, engine, monkeypatch
):
    def assemble(given, settings, real=deriving.assemble):
        if any(record.key == span_id(11) for record in given):
            raise ValueError("a mapper's fault")
        return real(given, settings)

    monkeypatch.setattr(deriving, "assemble", assemble)
    messages = history(6)
    sent = CHAT | {"gen_ai.input.messages": json.dumps(messages)}
    service.add_records(records(span(1, 11, sent | {"task.id": "a"}, parent=10)))
    roots = [span(1, n, AGENT | {"task.id": name}) for n, name in ((10, "a"), (20, "b"))]
    service.add_records(records(*roots, call(21, messages, parent=20)))
    service.delete(Deletion(task_ids=("a",)))
    assert found(service, "") == ["b"]
    assert service.get_task("b")["steps"][-1]["input"] == messages
    keys = {row["key"] for row in engine.query(sa.select(tables.records.c.key))}
    assert keys == {span_id(20), span_id(21)}


def test_an_export_outlives_a_deletion_between_its_reads(service, monkeypatch):
    messages = history(8)
    for n in (6, 7):
        service.add_records(records(call(n, messages[:n])))

    def missing_bases(engine, rows, real=stored._missing_bases):
        with ThreadPoolExecutor(1) as other:
            other.submit(service.delete, Deletion(task_ids=(trace_id(1),))).result()
        return real(engine, rows)

    monkeypatch.setattr("steptrace_store.records.exporting._RECORDS_AT_ONCE", 1)
    monkeypatch.setattr(stored, "_missing_bases", missing_bases)
    (exported,) = service.export(Selection())
    assert exported.body == records(call(7, messages[:7]))[0].body
