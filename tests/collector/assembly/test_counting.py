"""Each call counts once, however many steps record it."""

import pytest

from tests.collector.otlp.spans import (
    chat,
    of_kind,
    only,
    root,
    run,
    sdk_step,
    span,
    span_id,
    tool,
    total,
    usage,
)

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": "gpt-4.1"}
REMOTE = 0x300
ANSWER = [{"role": "assistant", "content": "Done."}]


def figures(steps):
    return len(of_kind("model", steps)), total("input_tokens", steps), total("output_tokens", steps)


@pytest.mark.parametrize("outer", [AGENT, chat(), {}])
@pytest.mark.parametrize("parent", [99, 1])
def test_a_parent_that_repeats_its_child(outer, parent):
    steps = run(root(outer | usage()), span(1, parent=99), span(2, chat(**usage()), parent=parent))
    assert figures(steps) == (1, 100, 10)


def test_a_model_span_around_several_calls_is_their_total():
    calls = [span(n, chat(**usage()), parent=50) for n in (1, 2)]
    outer = span(50, chat(**usage(200, 20)) | {"gen_ai.usage.cost": 1.0}, parent=99, at=(0.5, 9))
    steps = run(root(chat(**usage(200, 20))), outer, *calls)
    assert figures(steps) == (2, 200, 20)
    assert total("cost_usd", steps) == 0


def test_a_total_is_not_counted_while_the_span_between_is_missing():
    assert figures(run(root(AGENT | usage()), span(2, chat(**usage()), parent=1))) == (1, 100, 10)


def test_a_remote_agent_is_the_only_record_of_its_usage():
    steps = run(root(AGENT | usage()), span(1, AGENT | usage(), parent=99))
    assert figures(steps) == (1, 100, 10)
    assert of_kind("task", steps)[0]["attributes"]["stated.input_tokens"] == 100


def test_a_total_stands_in_for_calls_with_no_usage():
    calls = [span(n, chat(), parent=99) for n in (1, 2)]
    assert figures(run(root(AGENT | usage()), *calls)) == (2, 100, 10)


def test_fetching_a_response_spends_nothing():
    assert figures([only(span(1, {"gen_ai.operation.name": "fetch_response", **usage()}))]) == (
        0,
        0,
        0,
    )


def test_the_call_has_the_content_of_one_span_and_the_usage_of_the_other():
    inner = span(1, chat(**usage()) | {"gen_ai.response.model": "gpt-4.1-2025"}, parent=99)
    [call] = of_kind("model", run(root(chat(said=ANSWER, **usage(0, 0))), inner))
    assert (call["output"], call["input_tokens"], call["model"]) == (ANSWER, 100, "gpt-4.1-2025")


def test_a_retry_inside_a_model_span_is_a_call_and_fails_nothing():
    attempts = [span(1, chat(), parent=50, error="429"), span(2, chat(**usage()), parent=50)]
    steps = run(root(), span(50, chat(**usage()), parent=99, at=(0.5, 3)), *attempts)
    assert figures(steps) == (2, 100, 10)
    assert steps[0]["terminal"] == "completed"


def test_two_instrumentations_side_by_side():
    twins = [span(n, chat(**usage()), parent=99, at=(1, 2), scope=f"s{n % 2}") for n in range(1, 5)]
    assert figures(run(root(), *twins)) == (2, 200, 20)


def test_equal_calls_are_not_repeats():
    parallel = [span(n, chat(**usage()), parent=99, at=(1, 2)) for n in (1, 2)]
    same_id = [span(n, chat(**usage()) | {"gen_ai.response.id": "mock"}, parent=99) for n in (3, 4)]
    assert figures(run(root(), *parallel, *same_id)) == (4, 400, 40)


def test_a_call_made_by_a_tool_inside_a_model_span_is_its_own():
    steps = run(
        root(chat(**usage())), span(1, tool("ask"), parent=99), span(2, chat(**usage()), parent=1)
    )
    assert figures(steps) == (2, 200, 20)


@pytest.mark.parametrize(("sdk_parent", "span_parent"), [(99, 1), (2, 99), (99, 99)])
def test_the_sdk_step_stays_the_model_call(sdk_parent, span_parent):
    stated = {"input_tokens": 100, "output_tokens": 10} if sdk_parent == span_parent else {}
    own = sdk_step(1, (1, 2), sdk_parent, kind="model", hook="model", output="raw", **stated)
    seen = chat(said=ANSWER, **usage()) | {"gen_ai.usage.cache_read.input_tokens": 40}
    steps = run(root(), own, span(2, seen, parent=span_parent, at=(1, 2)))
    [call] = of_kind("model", steps)
    assert (call["hook"], call["output"], call["cached_input_tokens"]) == ("model", "raw", 40)
    assert figures(steps) == (1, 100, 10)


def test_an_sdk_step_around_several_calls_does_not_add_their_total():
    own = sdk_step(50, (0, 9), kind="model", hook="model", input_tokens=200, output_tokens=20)
    assert figures(run(own, *(span(n, chat(**usage()), parent=50) for n in (1, 2)))) == (2, 200, 20)


def test_a_decision_with_tokens_around_its_model_span():
    own = sdk_step(50, (0, 9), kind="decision", input_tokens=100, output_tokens=10)
    assert figures(run(own, span(1, chat(**usage()), parent=50))) == (0, 100, 10)


@pytest.mark.parametrize(("sdk_parent", "span_parent"), [(99, 1), (2, 99), (99, 99)])
def test_the_sdk_step_stays_the_tool_call(sdk_parent, span_parent):
    own = sdk_step(
        1, (1, 2), sdk_parent, kind="tool", hook="tool", tool_name="pay", tool_args={"a": 1, "b": 0}
    )
    steps = run(root(), own, span(2, tool("pay", "c1", {"a": 1}), parent=span_parent, at=(1, 2)))
    [call] = [step for step in steps if "tool_name" in step]
    assert (call["hook"], call["tool_call_id"], call["tool_args"]) == (
        "tool",
        "c1",
        {"a": 1, "b": 0},
    )


def test_an_mcp_call_in_three_spans():
    mcp = {"mcp.method.name": "tools/call"}
    steps = run(
        root(),
        span(1, tool("docs_search", "c1"), parent=99, at=(1, 4)),
        span(2, mcp | tool("search", None, {"q": 1}) | {"error.type": "tool_error"}, parent=1),
        span(3, mcp, name="tools/call search", parent=2, flags=REMOTE, kind=2),
    )
    [call] = [step for step in steps if "tool_name" in step]
    assert (call["step_id"], call["tool_args"], call["error_code"]) == (
        span_id(1),
        {"q": 1},
        "tool_error",
    )


def test_a_tool_that_calls_itself_or_another():
    steps = run(
        span(1, tool("walk", None, {"d": 1})),
        span(2, tool("walk", None, {"d": 2}), parent=1),
        span(3, tool("read"), parent=2),
    )
    assert len(of_kind("tool", steps)) == 3


@pytest.mark.parametrize("name", ["search", "docs_search"])
def test_the_mcp_clients_span_beside_the_frameworks(name):
    sent = {"mcp.method.name": "tools/call"}
    calls = [span(n, tool(name, f"c{n}"), parent=99, at=(1, 4)) for n in (1, 2)]
    requests = [
        span(n, sent, name="MCP send tools/call search", parent=99, at=at, scope="mcp")
        for n, at in ((3, (2, 3)), (4, (2, 3)), (5, (6, 7)))
    ]
    steps = run(root(), *calls, *requests)
    assert [step["tool_name"] for step in of_kind("tool", steps)] == [name, name, "search"]
