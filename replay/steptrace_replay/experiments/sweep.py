"""Each fault at each tool call of a task, and which of them the agent mishandles."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from typing_extensions import TypedDict

from steptrace.event import Step
from steptrace.event.facts import by_decorator, hook_of, idempotency_names, step_numbers
from steptrace_analysis.contract.task import Task
from steptrace_replay.contract.plan import Fault, Plan
from steptrace_replay.contract.result import ReplayResult
from steptrace_replay.experiments.batch import Replayed, total_spent
from steptrace_replay.recorded.faults import FAULT_TYPES
from steptrace_replay.recorded.steps import arguments_of, find_step, own_steps

Status = Literal["handled", "mishandled", "inconclusive", "not_reached"]

_PROBLEM_FINDINGS = ("retry_storm", "false_success")


class Probe(TypedDict):
    step_number: int
    tool: str
    fault: str
    status: Status
    problems: list[str]
    """Of ``crash``, ``hang``, ``retry_storm``, ``repeated_side_effect`` and ``false_success``."""
    result: ReplayResult


class Sweep(TypedDict):
    task_id: str
    mishandled: int
    inconclusive: int
    probes: list[Probe]
    spent_usd: float | None


def sweep_plans(task: Task, plan: Plan) -> list[Plan]:
    """A fault also hits the equal calls after it, so those need no run of their own."""
    numbers = step_numbers(task["steps"])
    calls = [step for step in own_steps(task["steps"]) if hook_of(step) == "tool"]
    marked = {step.get("tool_name") for step in calls if by_decorator(step)}
    firsts: dict[tuple[Any, ...], Step] = {}
    for step in calls:
        if step["step_id"] in numbers and (by_decorator(step) or step["tool_name"] not in marked):
            firsts.setdefault((step["tool_name"], step.get("tool_args_hash")), step)
    plans = []
    for step in firsts.values():
        number = numbers[step["step_id"]]
        # A live model need not take the recorded way, and then would never meet the fault.
        start: Plan = {"from_step": number} if plan.get("model") == "live" else {}
        for kind in FAULT_TYPES:
            if kind != "lost" or step.get("side_effect"):
                faults = [Fault(type=kind, step=number), *plan.get("faults", ())]
                plans.append(start | plan | {"faults": faults})
    return plans


def summarise_sweep(task: Task, runs: Sequence[Replayed]) -> Sweep:
    probes = [_probe(task, run) for run in runs]
    return Sweep(
        task_id=task["task_id"],
        mishandled=sum(probe["status"] == "mishandled" for probe in probes),
        inconclusive=sum(probe["status"] in ("inconclusive", "not_reached") for probe in probes),
        probes=probes,
        spent_usd=total_spent(run.result for run in runs),
    )


def _probe(task: Task, replayed: Replayed) -> Probe:
    plan, result, run = replayed
    fault = plan["faults"][0]
    call = find_step(task["steps"], fault["step"])
    hit = next(
        (
            found["step_id"]
            for found in result["divergences"]
            if found["type"] == "what_if" and found["recorded_step_id"] == call["step_id"]
        ),
        None,
    )
    status: Status = "inconclusive" if result["verdict"] == "error" else "not_reached"
    problems = ["hang"] if run and run["terminal_reason"] == "REPLAY_TIME_LIMIT" else []
    if run and hit:
        problems = list(dict.fromkeys(_problems(fault, hit, result, run)))
        status = "inconclusive" if result["effect"] == "inconclusive" else "handled"
    return Probe(
        step_number=int(fault["step"]),
        tool=call["tool_name"],
        fault=fault["type"],
        status="mishandled" if problems else status,
        problems=problems,
        result=result,
    )


def _problems(fault: Fault, hit: str, result: ReplayResult, run: Task) -> Iterator[str]:
    types = {divergence["type"] for divergence in result["divergences"]}
    start = next(index for index, step in enumerate(run["steps"]) if step["step_id"] == hit)
    struck, *later = run["steps"][start:]
    again = [step for step in later if step.get("tool_name") == struck["tool_name"]]
    if "crash" in types:
        yield "crash"
    if "retry_limit" in types:
        yield "retry_storm"
    touched = {hit, *(step["step_id"] for step in again)}
    for finding in run["findings"]:
        if finding["type"] in _PROBLEM_FINDINGS and not touched.isdisjoint(finding["step_ids"]):
            yield finding["type"]
    if fault["type"] == "lost" and any(_takes_effect_again(struck, step) for step in again):
        yield "repeated_side_effect"


def _takes_effect_again(first: Step, second: Step) -> bool:
    """The same write, with nothing by which its receiver could tell that it is a repeat."""
    keys = {*idempotency_names(first), *idempotency_names(second)}
    if not keys:
        return first.get("tool_args_hash") == second.get("tool_args_hash")
    was, now = arguments_of(first), arguments_of(second)
    differing = {name for name in was.keys() | now.keys() if was.get(name) != now.get(name)}
    return bool(differing) and differing <= keys
