"""Tool steps from messages, and the root as the task."""

import pytest

from steptrace_analysis.contract.records import Record
from tests.collector.otlp.spans import (
    START_NS,
    TRACE,
    chat,
    of_kind,
    only,
    root,
    run,
    sdk_step,
    span,
    span_id,
    tool,
    usage,
)

USER = {"role": "user", "content": "Pay A and B."}
DONE = {"role": "assistant", "content": "Done."}
REMOTE = 0x300


def asks(*calls, text=None):
    return {
        "role": "assistant",
        "content": text,
        "tool_calls": [
            {"id": call_id, "name": "pay", "arguments": {"to": to}} for call_id, to in calls
        ],
    }


def told(call_id, content, **fields):
    return {"role": "tool", "tool_call_id": call_id, "content": content, **fields}


def conversation(*turns):
    """A model span for each answer, which sees all that came before it."""
    history, spans = [USER], [root()]
    for message in (*turns, DONE):
        if message["role"] == "assistant":
            spans.append(span(len(spans) * 10, chat(history, [message]), parent=99))
        history = [*history, message]
    return spans


def calls(steps):
    return [(step["tool_args"]["to"], step.get("tool_result")) for step in of_kind("tool", steps)]


@pytest.mark.parametrize("ids", [("a", "b", "c"), ("0", "1", "0"), (None, None, None)])
def test_tool_steps_from_messages_with_any_ids(ids):
    a, b, c = ids
    steps = run(
        *conversation(
            asks((a, "A"), (b, "B"), text="Both are late."),
            told(a, "1"),
            told(b, "2"),
            asks((c, "A")),
            told(c, "3"),
        )
    )
    assert calls(steps) == [("A", "1"), ("B", "2"), ("A", "3")]
    assert [step["kind"] for step in steps[1:]] == [
        "model",
        "tool",
        "tool",
        "model",
        "tool",
        "model",
    ]
    assert (steps[1]["selected"], steps[1]["reason_summary"]) == ("pay", "Both are late.")
    assert "tool_name" in steps[2]["derived"]


def test_a_flagged_result_is_a_failure():
    steps = run(*conversation(asks(("a", "A")), told("a", "NO_KEY: refused", is_error=True)))
    assert of_kind("tool", steps)[0]["error_code"] == "NO_KEY"


def test_only_the_call_without_a_span_is_derived_and_the_other_is_completed():
    turns = conversation(asks(("a", "A"), ("b", "B")), told("a", "1"), told("b", "2"))
    steps = run(*turns, span(11, tool("pay", "b"), parent=99))
    assert calls(steps) == [("A", "1"), ("B", "2")]
    assert of_kind("tool", steps)[1]["step_id"] == span_id(11)


def test_spans_with_no_id_are_paired_by_arguments():
    turns = conversation(asks(("a", "A"), ("b", "B")), told("a", "1"), told("b", "2"))
    bare = {"openinference.span.kind": "TOOL", "tool.name": "pay", "input.value": "A"}
    steps = run(
        *turns, span(11, tool("pay", None, {"to": "B"}), parent=99), span(12, bare, parent=99)
    )
    assert calls(steps) == [("B", "2"), ("A", "1")]


def test_an_sdk_tool_step_covers_the_call_and_keeps_what_it_recorded():
    own = sdk_step(
        11, (11, 12), 99, kind="tool", hook="tool", tool_name="pay", tool_args={"to": "A", "n": 1}
    )
    [step] = of_kind("tool", run(*conversation(asks(("a", "A")), told("a", "1")), own))
    assert (step["hook"], step["tool_call_id"], step.get("tool_result")) == ("tool", "a", None)


def test_the_calls_of_an_earlier_conversation_turn_are_not_this_task_s():
    history = [USER, asks(("a", "A")), told("a", "1"), DONE, USER]
    assert calls(run(root(), span(1, chat(history, [DONE]), parent=99))) == []


def test_a_request_with_no_result_counts_only_where_tools_are_not_recorded():
    spans = [root(), span(2, chat([USER], [asks(("a", "A"))]), parent=99)]
    assert calls(run(*spans)) == [("A", None)]
    assert len(of_kind("tool", run(*spans, span(1, tool("other"), parent=99)))) == 1


def terminals(*items):
    return [step["terminal"] for step in run(*items) if "terminal" in step]


def test_outcomes():
    call = span(2, chat(), parent=99)
    assert terminals(call) == []
    assert terminals(root(), span(1, tool("t"), parent=99, error="x"), call) == ["completed"]
    assert terminals(root(), span(1, chat(), parent=99, error="x"), call) == ["completed"]
    assert terminals(root(), call, span(3, chat(), parent=99, error="x")) == ["failed"]
    assert terminals(root({"error.type": "MaxTurnsExceeded"}), call) == ["budget_exhausted"]
    assert terminals(root(error="x"), span(1, {"steptrace.terminal": "escalated"}, parent=99)) == [
        "escalated"
    ]


def test_a_span_called_from_outside_is_the_root_unless_the_trace_has_one():
    entry = span(1, parent=50, flags=REMOTE)
    step = only(entry)
    assert (step["kind"], step["terminal"], step.get("parent_id")) == ("task", "completed", None)
    assert terminals(entry, span(2, chat(), parent=99)) == []
    assert [step["kind"] for step in run(root(), entry)] == ["task", "span"]


def test_a_running_sdk_task_is_not_ended_by_a_span():
    steps = run(root(), sdk_step(1, (1, 1), kind="task"), span(2, chat(), parent=1))
    assert [step["kind"] for step in steps] == ["span", "task", "model"]
    assert not any("terminal" in step for step in steps)


def test_parents_in_a_circle():
    steps = run(span(1, parent=2), span(2, parent=1), span(3, chat(**usage()), parent=3))
    assert sum("parent_id" in step for step in steps) == 1


@pytest.mark.parametrize("attributes", [{}, chat([USER], **usage()), tool("t")])
def test_a_very_deep_chain(attributes):
    def link(n):
        body = {"start": START_NS + n, "end": START_NS + 10**9, "attributes": attributes}
        return Record(
            "span", TRACE, span_id(n + 1), body | ({"parent_id": span_id(n)} if n else {})
        )

    steps = run(*map(link, range(5000)))
    assert len(of_kind("span", steps)) == 4999
