"""An agent whose values are easily changed on their way through a store."""

from decimal import Decimal

import steptrace

RESULTS = [
    '{"text": "that looks like JSON"}',
    "",
    None,
    [],
    {"code": "REFUSED", "error": "returned, not raised"},
    {"z": 2**70, "a": 129.0, "nan": float("nan"), "sum": Decimal("1.10"), "none": None},
    "单" * 400_000,
]


class RefusedError(Exception):
    pass


@steptrace.tool(side_effect=True)
def fetch(index, note='["text"]'):
    if index == len(RESULTS):
        raise RefusedError("  no  ")
    return RESULTS[index]


@steptrace.model
def ask(prompt):
    steptrace.record(model="gpt-4.1", input_tokens=1000, output_tokens=10)
    return '["a plan"]'


def handle(request):
    with steptrace.task(request["id"], input=request) as task:
        seen = [ask("{}")]
        for index in range(len(RESULTS) + 1):
            with task.step(state_before={}, candidates=[]) as step:
                step.policy("ALLOW")
                try:
                    seen.append(fetch(index))
                except RefusedError as error:
                    seen.append(error)
        task.finish("DONE", output=repr(seen))
