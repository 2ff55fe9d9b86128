"""What a task's model calls and tool calls add up to."""

import math
from collections.abc import Iterable

from steptrace.event import Step
from steptrace.event.facts import has_failed, has_usage, is_counted, is_model_call, is_tool_call
from steptrace_analysis.contract.task import Counters


def known_cost(costs: Iterable[float | None]) -> float | None:
    """The sum of the costs that are known, or ``None`` if none is."""
    known = [cost for cost in costs if cost is not None]
    return round(math.fsum(known), 12) if known else None


def count_calls(steps: list[Step]) -> Counters:
    models = [step for step in steps if is_model_call(step)]
    tools = [step for step in steps if is_tool_call(step)]
    return Counters(
        model_calls=len(models),
        tool_calls=len(tools),
        tool_failures=sum(map(has_failed, tools)),
        input_tokens=_total([step.get("input_tokens") for step in models]),
        cached_input_tokens=_total([step.get("cached_input_tokens") for step in models]),
        cache_write_tokens=_total([step.get("cache_write_tokens") for step in models]),
        output_tokens=_total([step.get("output_tokens") for step in models]),
        reasoning_tokens=_total([step.get("reasoning_tokens") for step in models]),
        cost_usd=known_cost(step.get("cost_usd") for step in steps if is_counted(step)),
        unpriced_calls=sum("cost_usd" not in step for step in models),
        calls_without_usage=sum(not has_usage(step) for step in models),
    )


def _total(counts: list[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def ratio(part: float, whole: int) -> float | None:
    """A rate or a mean of nothing is unknown, not zero."""
    return part / whole if whole else None
