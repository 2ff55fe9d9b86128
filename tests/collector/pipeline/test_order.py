"""A task is a function of its set of events."""

import itertools
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steptrace_analysis.contract.service import Selection
from steptrace_analysis.settings.schema import Settings
from steptrace_app.service.local import LocalService
from steptrace_collector.assembly.assemble import assemble
from steptrace_collector.events.decode import decode_scores, decode_steps
from steptrace_store.engines.opening import open_engine
from tests.spans import AGENT, CHAT, records, span, span_id, trace_id
from tests.support import size

# Few ids and few values, so that events collide, conflict and link often.
task_ids = st.sampled_from(["a", "b", trace_id(1)])
times = st.sampled_from([f"2026-11-05T09:00:0{second}Z" for second in range(3)])
events = st.fixed_dictionaries(
    {"task_id": task_ids, "step_id": st.integers(1, 4).map(span_id), "started_at": times},
    optional={
        "trace_id": st.sampled_from([trace_id(2), trace_id(3)]),
        "seq": st.integers(0, 2),
        "latency_ms": st.sampled_from([0, 1500]),
        "kind": st.sampled_from(["task", "tool", "model"]),
        "tool_name": st.sampled_from(["pay", "look"]),
        "tool_result": st.sampled_from([None, 1, True, {"ok": False}]),
        "model": st.just("gpt-4.1"),
        "input_tokens": st.integers(0, 2),
        "terminal": st.sampled_from(["completed", "failed", "awaiting_approval"]),
        "success": st.booleans(),
        "note": st.integers(0, 1),
    },
)
scores = st.fixed_dictionaries(
    {"task_id": task_ids, "name": st.just("success"), "value": st.booleans(), "created_at": times},
    optional={"score_id": st.just("one")},
)
spans = st.builds(
    lambda trace, number, kind, declared, parent: span(
        trace, number, kind | declared, parent=parent
    ),
    st.integers(1, 3),
    st.integers(5, 8),
    st.sampled_from([CHAT, AGENT, {}]),
    st.sampled_from([{}, {}, {"task.id": "a"}, {"task.id": "c"}]),
    st.integers(0, 8),
)
source_records = st.lists(
    st.one_of(
        events.map(lambda event: decode_steps([event]).records[0]),
        scores.map(lambda score: decode_scores([score]).records[0]),
        spans.map(lambda one: records(one)[0]),
    ),
    min_size=1,
    max_size=12,
)


def disorder(items, random):
    mixed = items + random.choices(items, k=random.randint(0, len(items)))
    random.shuffle(mixed)
    return mixed


def by_id(tasks):
    return {task["task_id"]: task for task in tasks}


@pytest.mark.sized
@settings(max_examples=size(200, 400))
@given(source_records, st.randoms())
def test_order_and_repetition_change_no_task(items, random):
    expected = by_id(assemble(items, Settings()))
    assert by_id(assemble(disorder(items, random), Settings())) == expected


@pytest.mark.sized
def test_shuffled_split_and_repeated_events_give_the_same_store(tmp_path):
    names = itertools.count()

    def stored(batches, read_between):
        engine = open_engine(str(tmp_path / f"{next(names)}.duckdb"))
        with closing(LocalService(engine, Settings())) as service:
            for batch in batches:
                service.add_records(batch)
                if read_between():
                    service.stats(Selection())
            tasks = service.find_tasks(Selection())["tasks"]
            assert not service.status()["set_aside"]
            return (
                tasks,
                [service.get_task(task["task_id"]) for task in tasks],
                [service.get_outline(task["task_id"]) for task in tasks],
                service.stats(Selection(), group_by="outcome"),
            )

    @settings(max_examples=size(4, 30))
    @given(source_records.filter(lambda items: len(items) > 5), st.randoms(use_true_random=False))
    def check(items, random):
        mixed = disorder(items, random)
        cuts = sorted({0, len(mixed), *random.sample(range(len(mixed)), k=4)})
        batches = [mixed[start:end] for start, end in itertools.pairwise(cuts)]
        assert stored(batches, lambda: random.random() < 0.8) == stored([items], lambda: False)

    check()


def test_repeating_events_that_have_no_time_keeps_their_first_receipt(service):
    batch = [{"task_id": "t", "tool_name": "pay"}] * 2 + [{"task_id": "t", "terminal": "failed"}]
    service.add_steps(batch)
    first = service.get_task("t")
    service.add_steps(batch)
    assert first["tool_calls"] == 2
    assert service.get_task("t") == first
