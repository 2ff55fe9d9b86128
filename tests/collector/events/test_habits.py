import pytest

from steptrace_analysis.tasks.build import build_task
from steptrace_collector.events.decode import decode_steps


def task(*events):
    decoded = decode_steps(
        [{"task_id": "t", "step_id": str(n), "seq": n, **e} for n, e in enumerate(events)]
    )
    assert decoded.rejected == []
    return build_task("t", [record.body for record in decoded.records])


@pytest.mark.parametrize("flag", [False, 0, "FALSE", "running", "In Progress", "None"])
def test_a_terminal_that_says_not_yet_ends_nothing(flag):
    made = task({"tool_name": "look", "terminal": flag})
    assert (made["outcome"], made["success"]) == ("running", None)


@pytest.mark.parametrize(
    ("end", "outcome", "inferred"),
    [
        ({"terminal": True}, "completed", True),
        ({"terminal": "true", "error_code": "E1"}, "failed", True),
        ({"terminal": True, "terminal_reason": "max_steps"}, "budget_exhausted", True),
        ({"terminal": "失败"}, "failed", False),
        ({"event": "task_end"}, "completed", True),
        ({"Kind": "RunEnd", "success": False}, "failed", True),
        ({"kind": "task_end", "status": "error"}, "failed", False),
        ({"event": "task_end", "terminal": "escalated", "status": "ok"}, "escalated", False),
    ],
)
def test_an_end_without_an_outcome_still_ends_the_task(end, outcome, inferred):
    made = task({"event": "task_start"}, {"tool_name": "look", "terminal": False}, end)
    assert (made["outcome"], made["outcome_inferred"]) == (outcome, inferred)
    assert not made["incomplete"]


@pytest.mark.parametrize(
    ("fields", "failures"),
    [
        ({"error": "timeout"}, 1),
        ({"error": {"code": 7}}, 1),
        ({"error_type": "KeyError", "error_message": "0"}, 1),
        ({"error": False}, 0),
        ({"error": {}}, 0),
        ({"error_type": "None", "error_message": "null"}, 0),
        ({"error_code": 0, "error_message": "ok"}, 0),
    ],
)
def test_only_a_real_error_fails_a_call(fields, failures):
    for name in ("tool", "tool_name"):
        made = task({name: "pay", **fields})
        assert (made["tool_calls"], made["tool_failures"]) == (1, failures)


def test_a_providers_usage_object_gives_the_tokens():
    openai = {"prompt_tokens": 100, "completion_tokens": 10}
    anthropic = {"input_tokens": 5, "cache_read_input_tokens": 50, "output_tokens": 1}
    made = task({"usage": openai}, {"usage": anthropic}, {"usage": openai, "input_tokens": 1000})
    assert (made["input_tokens"], made["cached_input_tokens"]) == (1155, 50)


def test_zeros_in_the_token_columns_make_no_model_call():
    made = task({"tool_name": "look", "input_tokens": 0, "output_tokens": 0, "cost_usd": 0})
    assert (made["tool_calls"], made["model_calls"], made["unpriced_calls"]) == (1, 0, 0)
