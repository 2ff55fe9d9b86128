"""Replaced results, faults, misses and volatile arguments."""

import uuid

import pytest

import steptrace
from steptrace_analysis.contract.errors import BadInputError
from steptrace_replay.host.options import parse_aimed_fault, parse_replacement
from steptrace_replay.host.readiness import check_replayable
from tests.replay.support import record, replay_here

ran = []


class RefusedError(Exception):
    code = "NO_KEY"


@steptrace.tool
def lookup(key, meta=None):
    ran.append(key)
    if key == "refused":
        raise RefusedError("no key")
    return {"status": f"found {len(ran)}"}


@steptrace.model
def ask(prompt):
    ran.append("model")
    return f"answer {len(ran)}"


@pytest.fixture(autouse=True)
def fresh():
    ran.clear()


def types(result):
    return [divergence["type"] for divergence in result["divergences"]]


def seeing(seen, *keys):
    def agent(message):
        with steptrace.task(input=message):
            for key in keys:
                try:
                    seen.append(lookup(key))
                except Exception as error:
                    seen.append(f"{type(error).__name__} {getattr(error, 'code', '')}".strip())

    return agent


FOUND = {"status": "found 1"}


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("lookup=timeout", ["TimeoutError", "TimeoutError"]),
        ("1=timeout,times=1", ["TimeoutError", FOUND]),
        ("1=lost", ["TimeoutError", FOUND]),
        ("1=error:BUSY", ["ToolError BUSY", "ToolError BUSY"]),
        ("lookup=503,as=RefusedError", ["RefusedError 503", "RefusedError 503"]),
        ("1=empty", [{}, {}]),
        ("1=malformed", ['{"status":', '{"status":']),
    ],
)
def test_what_a_call_and_its_retry_get_under_a_fault(fault, expected):
    task, seen = record(seeing([], "a")), []
    result = replay_here(task, seeing(seen, "a", "a"), faults=[parse_aimed_fault(fault)])
    assert (seen, ran) == (expected, ["a"])
    assert (types(result), result["first_divergence"]["step_number"]) == (["what_if"], 1)


def test_an_injected_error_has_the_class_that_the_tool_is_known_to_raise():
    task, seen = record(seeing([], "a", "refused")), []
    replay_here(task, seeing(seen, "a", "refused"), faults=[parse_aimed_fault("1=BUSY")])
    assert seen == ["RefusedError BUSY", "RefusedError NO_KEY"]


def test_endless_retries_are_stopped():
    task = record(seeing([], "a"))
    result = replay_here(task, seeing([], *"a" * 99), faults=[parse_aimed_fault("lookup=timeout")])
    assert (types(result), result["effect"]) == (["what_if", "retry_limit"], "inconclusive")


def asking(prefix=""):
    def agent(message):
        with steptrace.task(input=message) as task:
            ask(prefix + message)
            task.finish(output=ask(prefix + lookup("a")["status"]))

    return agent


def test_a_recorded_model_is_not_trusted_after_it_would_see_another_result():
    changed = [parse_replacement('2={"status": "已退款"}')]
    result = replay_here(record(asking()), asking(), results=changed)
    assert (types(result), result["effect"]) == (["what_if", "prompt"], "inconclusive")
    assert result["divergences"][1]["changes"] == [
        {"path": "", "before": "found 2", "after": "已退款"}
    ]
    assert "--model live" in result["summary"]


@pytest.mark.parametrize(
    ("plan", "expected", "effect", "model_calls"),
    [
        ({}, ["prompt"], "inconclusive", 0),
        ({"on_prompt_change": "continue"}, ["prompt", "prompt"], "inconclusive", 0),
        ({"from_step": 2}, ["prompt", "output"], "same", 1),
        ({"model": "live"}, ["output"], "same", 2),
    ],
)
def test_a_changed_prompt_in_each_mode(plan, expected, effect, model_calls):
    task = record(asking())
    ran.clear()
    result = replay_here(task, asking("Be brief. "), **plan)
    assert (types(result), result["effect"], ran) == (expected, effect, ["model"] * model_calls)


@pytest.mark.parametrize(
    ("plan", "answer", "bodies"),
    [
        ({"on_miss": "stub"}, None, []),
        ({"stubs": {"lookup": 7}}, 7, []),
        ({"real_tools": ["lookup"]}, {"status": "found 2"}, ["new"]),
    ],
)
def test_what_a_miss_gets_when_the_user_chooses(plan, answer, bodies):
    task, seen = record(seeing([], "a")), []
    result = replay_here(task, seeing(seen, "new", "a"), **plan)
    assert (seen, ran[1:]) == ([answer, FOUND], bodies)
    assert (types(result), result["stopped_on_miss"]) == (["unrecorded_call"], False)


def test_a_miss_may_get_an_error_result_and_naming_one_tool_runs_no_other():
    task, seen = record(seeing([], "a")), []
    replay_here(task, seeing(seen, "new"), on_miss="error", real_tools=["other"])
    assert (seen[0]["error"]["code"], ran) == ("REPLAY_MISS", ["a"])


def stamping(key):
    def agent(message):
        with steptrace.task(input=message):
            lookup(key, meta={"requests": [{"id": uuid.uuid4().hex}]})

    return agent


def test_a_fresh_id_is_named_unless_it_is_declared_volatile():
    task = record(stamping("a"))
    miss = replay_here(task, stamping("a"))["first_divergence"]
    assert "meta.requests[0].id" in miss["message"]
    for pattern in ("meta", "lookup.meta.requests.id", "*.id"):
        assert replay_here(task, stamping("a"), volatile=[pattern])["verdict"] == "identical"
    assert replay_here(task, stamping("a"), volatile=["other.meta"])["stopped_on_miss"]
    miss = replay_here(task, stamping("b"), volatile=["meta"])["first_divergence"]
    assert miss["changes"] == [{"path": "key", "before": "a", "after": "b"}]


def test_long_arguments_that_differ_late_are_different_calls():
    first = list(range(120))
    second, seen = [*first[:110], -1, *first[111:]], []
    replay_here(record(seeing([], first, second)), seeing(seen, second, first))
    assert seen == [{"status": "found 2"}, FOUND]


def test_the_hash_alone_is_enough_to_match():
    task, seen = record(seeing([], "a", "b")), []
    for step in task["steps"]:
        step.pop("tool_args", None)
    result = replay_here(task, seeing(seen, "b", "c"))
    assert seen[0] == {"status": "found 2"}
    assert "only their hash is stored" in result["divergences"][-1]["message"]


@pytest.mark.parametrize(
    ("fault", "said"),
    [("9=timeout", "no step 9"), ("lokup=timeout", "never called 'lokup'")],
)
def test_a_what_if_that_can_hit_nothing_is_refused(fault, said):
    readiness = check_replayable(record(seeing([], "a")), {"faults": [parse_aimed_fault(fault)]})
    assert not readiness["replayable"]
    assert said in readiness["lacks"][0]


@pytest.mark.parametrize(
    ("parse", "text", "said"),
    [
        (parse_aimed_fault, "timeout", "TOOL=FAULT"),
        (parse_aimed_fault, "pay=timeot", "'timeot' is no fault"),
        (parse_aimed_fault, "pay=timeout,times=0", "times=N"),
        (parse_replacement, "2={status: 1}", "not valid JSON"),
        (parse_replacement, "2=@absent.json", "could not read absent.json"),
    ],
)
def test_a_mistyped_what_if(parse, text, said):
    with pytest.raises(BadInputError, match=said):
        parse(text)


def test_calls_that_differ_only_in_a_redacted_field_never_get_each_others_result():
    first, second, third = ({"password": f"hunter-{name}-9174"} for name in "abc")
    task, seen = record(seeing([], first, second)), []
    assert "hunter" not in str(task)
    result = replay_here(task, seeing(seen, second, first, third))
    assert seen == [{"status": "found 2"}, FOUND]
    assert result["divergences"][-1]["type"] == "unrecorded_call"
    assert "hunter" not in str(result["divergences"])
