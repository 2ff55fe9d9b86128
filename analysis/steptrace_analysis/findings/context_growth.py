"""Input tokens several times the first call's."""

from collections.abc import Iterator

from steptrace.event import Step
from steptrace.event.facts import is_counted
from steptrace_analysis.findings.run import Hit, Run


def find(run: Run) -> Iterator[Hit]:
    floor = run.thresholds.context_growth_min_tokens
    calls = [step for step in run.steps if step.get("input_tokens") and is_counted(step)]
    if all(call["input_tokens"] < floor for call in calls):
        return
    # A router's short prompt is no yardstick for another agent, or another model.
    threads: dict[tuple[str | None, str | None], list[Step]] = {}
    for call in calls:
        threads.setdefault((call.get("agent_id"), call.get("model")), []).append(call)
    for thread in threads.values():
        first = thread[0]["input_tokens"]
        limit = max(first * run.thresholds.context_growth_factor, floor)
        if large := [call for call in thread[1:] if call["input_tokens"] >= limit]:
            peak = max(call["input_tokens"] for call in large)
            yield Hit(
                f"The input grew from {first:,} to {peak:,} tokens, "
                f"{peak / first:.1f} times the first call's.",
                large,
                shares=[(call, _share_above(call, limit)) for call in large],
            )


def _share_above(call: Step, limit: float) -> float:
    return (call["input_tokens"] - limit) / (call["input_tokens"] + call.get("output_tokens", 0))
