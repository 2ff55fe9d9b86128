"""Why a run that differs from its original says nothing about the agent. Each is a phrase."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import by_decorator, has_failed, hook_of, step_numbers
from steptrace_analysis.jsontext import as_text, leaves
from steptrace_analysis.messages import Message, normalise_messages
from steptrace_analysis.wording.formats import count, one_line
from steptrace_analysis.wording.labels import error_text
from steptrace_replay.contract import advice
from steptrace_replay.contract.plan import Job, StepRef
from steptrace_replay.contract.result import Divergence
from steptrace_replay.contract.run import Run
from steptrace_replay.recorded.faults import fault_label
from steptrace_replay.recorded.prompts import essence
from steptrace_replay.recorded.steps import find_step, own_steps
from steptrace_replay.recorded.wording import divergence_at

_UNREACHABLE = re.compile("Timeout|Connect|API|HTTP|Unavailable|RateLimit|Auth")
_ISOLATED = re.compile(
    "Connection refused|Network is unreachable|name resolution|Read-only file system"
    "|No space left on device",
    re.IGNORECASE,
)


def provider_failure(steps: Sequence[Step], run: Run) -> Divergence | None:
    """A live model call that failed and was not made good by a retry, or that never came back."""
    live = [step for step in steps if step["kind"] == "model" and not step.get("replayed")]
    for number, step in enumerate(live):
        by_provider = not by_decorator(step) or _UNREACHABLE.search(step.get("error_type", ""))
        retries = (later for later in live[number + 1 :] if later.get("input") == step.get("input"))
        if has_failed(step) and by_provider and all(map(has_failed, retries)):
            message = f"The live model failed with {error_text(step, 200)}."
            return divergence_at("provider", message, None, step["step_id"])
    if run.waiting_for:
        message = f"The live model at {run.waiting_for[0]} did not answer in time."
        return divergence_at("provider", message, None, None)
    return None


def cut_off(run: Run) -> str | None:
    """Bubblewrap refuses C code with an ordinary error, which the agent then has to live with."""
    if run.isolation is None or run.isolation["level"] != "os":
        return None
    fix = f"put @steptrace.tool on the function, or {advice.ALLOW_HOST}"
    if run.refused:
        return f"isolation refused {count(run.refused, 'connection')} made by C code; {fix}"
    raised = (run.raised or {}).get("error_message") or run.error or ""
    if _ISOLATED.search(raised) and not any(
        e.get("error_message") == raised for e in _answers(run)
    ):
        return f"the agent met its isolation ({one_line(raised)}); {fix}"
    return None


def _answers(run: Run) -> Iterator[Step]:
    return (event for event in run.events if event.get("replayed"))


def untried(job: Job, run: Run) -> str | None:
    """A what-if that the run never reached would pass for one that it survived."""
    hits = [remark for remark in run.remarks if remark["type"] == "what_if"]

    def missed(reference: StepRef) -> int | None:
        step_id = find_step(job["steps"], reference)["step_id"]
        reached = any(hit["recorded_step_id"] == step_id for hit in hits)
        return None if reached else step_numbers(job["steps"]).get(step_id, 0)

    for fault in job["plan"].get("faults", ()):
        start = f"the fault {fault_label(fault)} was not tried, since the run never"
        if "step" in fault and (number := missed(fault["step"])) is not None:
            return f"{start} reached step {number}"
        if "tool" in fault and all(hit["name"] != fault["tool"] for hit in hits):
            return f"{start} called {fault['tool']}"
    for result in job["plan"].get("results", ()):
        if (number := missed(result["step"])) is not None:
            return f"the new result was not tried, since the run never reached step {number}"
    return None


def shorter_prompt(
    before: Sequence[Step], after: Sequence[Step], *, first_only: bool
) -> Divergence | None:
    """The first live model call that was shown less than its counterpart in the original.

    Once two runs have parted, their later prompts differ in length for that reason alone.
    """
    turns = ([s for s in own_steps(side) if hook_of(s) == "model"] for side in (before, after))
    for recorded, made in list(zip(*turns, strict=False))[: 1 if first_only else None]:
        shown = [_prompt_of(step) for step in (recorded, made)]
        if not (shown[0] and shown[1]) or "input" in made.get("truncated", {}):
            continue
        was, now = essence(shown[0]), essence(shown[1])
        if (lost := len(was["messages"]) - len(now["messages"])) > 0:
            lacking = f"{count(lost, 'message')} fewer than in the original"
        elif (lines := [_lines(side["messages"]) for side in (was, now)])[1] < lines[0]:
            lacking = f"{count(len(lines[0] - lines[1]), 'line')} fewer than in the original"
        elif was["system"] and not now["system"] and not first_only:
            lacking = "no system prompt, where the original had one"
        else:
            continue
        return divergence_at("prompt", f"The model saw {lacking}.", recorded, made["step_id"])
    return None


def _prompt_of(turn: Step) -> list[Message] | None:
    """A ``@model`` function may be given one text, with the history written into it."""
    given = turn.get("input")
    texts = [leaf for leaf in leaves(given) if isinstance(leaf, str)]
    return normalise_messages(given) or [{"role": "user", "content": text} for text in texts]


def _lines(messages: list[dict[str, Any]]) -> set[str]:
    return {line for m in messages for line in as_text(m.get("content", "")).splitlines() if line}
