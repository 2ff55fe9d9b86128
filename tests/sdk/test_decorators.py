import asyncio
import inspect
from types import SimpleNamespace

import pytest

import steptrace
from steptrace.event.fields import TOKEN_FIELDS


def test_arguments_are_bound_by_name_without_self(recorded):
    class Shop:
        @steptrace.tool(name="find", ignore=["db"])
        def lookup(self, order, limit=5, db=None, **filters):
            return order

    with steptrace.task():
        Shop().lookup("A", 5, object(), paid=True)
        Shop().lookup(paid=True, order="A")
    first, second = recorded.steps("tool")
    assert first["tool_args"] == {"order": "A", "limit": 5, "paid": True}
    assert (first["tool_name"], first["tool_args_hash"]) == ("find", second["tool_args_hash"])


def test_a_call_with_made_up_arguments_is_a_recorded_failure(recorded):
    @steptrace.tool
    def lookup(order):
        return order

    with steptrace.task(), pytest.raises(TypeError, match="oder"):
        lookup(oder="A")
    (step,) = recorded.steps("tool")
    assert (step["tool_args"], step["error_type"]) == ({"oder": "A"}, "TypeError")


def test_an_error_keeps_its_code_but_not_the_request_on_it(recorded):
    error = ValueError("refused")
    error.code, error.request = "NO_KEY", SimpleNamespace(line="Bearer hunter2")

    @steptrace.tool
    def pay():
        raise error

    with steptrace.task(), pytest.raises(ValueError) as caught:
        pay()
    (step,) = recorded.steps("tool")
    assert caught.value is error
    assert (step["error_code"], step["error_message"]) == ("NO_KEY", "refused")
    assert "hunter2" not in str(recorded.events)


def test_an_observation_is_not_a_step(recorded):
    with steptrace.task():
        steptrace.observe(name="reply")(lambda: "好的")()
    assert recorded.task()["step_count"] == 0
    assert recorded.steps("span")[0]["output"] == "好的"


CHAT = {
    "prompt_tokens": 100,
    "completion_tokens": 50,
    "prompt_tokens_details": {"cached_tokens": 80},
    "completion_tokens_details": {"reasoning_tokens": 40},
}
RESPONSES = {
    "input_tokens": 100,
    "output_tokens": 50,
    "input_tokens_details": {"cached_tokens": 80},
    "output_tokens_details": {"reasoning_tokens": 40},
}
ANTHROPIC = {
    "input_tokens": 15,
    "cache_read_input_tokens": 80,
    "cache_creation_input_tokens": 5,
    "output_tokens": 50,
}
ANTHROPIC_STREAM = [
    {"message": {"model": "m", "usage": ANTHROPIC | {"output_tokens": 1}}},
    {"usage": {"output_tokens": 50, "input_tokens": None}},
]


@pytest.mark.parametrize(
    ("response", "tokens"),
    [
        ({"model": "m", "usage": CHAT}, [100, 80, None, 50, 40]),
        (SimpleNamespace(model="m", usage=SimpleNamespace(**RESPONSES)), [100, 80, None, 50, 40]),
        ({"model": "m", "usage": ANTHROPIC}, [100, 80, 5, 50, None]),
        (ANTHROPIC_STREAM, [100, 80, 5, 50, None]),
        ({"model": "m", "usage": None}, [None] * 5),
    ],
)
def test_usage_is_read_from_the_response(recorded, response, tokens):
    with steptrace.task():
        steptrace.model(lambda messages: response)(["hi"])
    (step,) = recorded.steps("model")
    assert [step.get(name) for name in TOKEN_FIELDS] == tokens
    assert (step["model"], step["input"]) == ("m", ["hi"])


def test_stated_usage_wins(recorded):
    @steptrace.model(provider="local")
    def ask(prompt, model):
        steptrace.record(input_tokens=700, cost_usd=0.5)
        return {"usage": CHAT}

    with steptrace.task():
        ask("hi", model="qwen")
    (step,) = recorded.steps("model")
    assert (step["input_tokens"], step["output_tokens"], step["cost_usd"]) == (700, 50, 0.5)
    assert (step["provider"], step["request_model"]) == ("local", "qwen")


def test_a_generator_is_current_only_while_it_runs(recorded):
    cleaned = []
    note = steptrace.tool(name="note")(lambda who: who)

    @steptrace.model
    def stream():
        try:
            note("inside")
            yield (yield "a")
            yield "never"
        finally:
            cleaned.append(True)

    assert inspect.isgeneratorfunction(stream)
    with steptrace.task():
        chunks = stream()
        next(chunks), note("reader"), chunks.send("b"), chunks.close()
    opener, call, inside, reader = recorded.task()["steps"]
    assert (call["output"], cleaned) == (["a", "b"], [True])
    assert "error_type" not in call
    assert (inside["parent_id"], reader["parent_id"]) == (call["step_id"], opener["step_id"])


@pytest.mark.parametrize("closed", [True, False])
def test_nested_async_generators_with_one_dropped_halfway(recorded, caplog, closed):
    @steptrace.model
    async def inner():
        for item in "abc":
            yield item

    @steptrace.tool
    async def outer():
        async for item in inner():
            yield item

    async def main():
        with steptrace.task():
            stream = outer()
            assert await anext(stream) == "a"
            if closed:
                await stream.aclose()
        return stream

    assert inspect.isasyncgenfunction(outer)
    asyncio.run(main())
    _, tool, model = recorded.task()["steps"]
    assert (tool["tool_result"], model["output"]) == (["a"], ["a"])
    assert model["parent_id"] == tool["step_id"]
    assert caplog.records == []


def test_a_name_in_place_of_the_function_is_explained():
    with pytest.raises(TypeError, match="name='pay'"):
        steptrace.tool("pay")
