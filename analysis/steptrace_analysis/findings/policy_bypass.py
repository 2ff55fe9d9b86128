"""A tool ran after ``deny``, or after ``ask_human`` with no approval."""

from collections.abc import Iterator

from steptrace.event import Step
from steptrace.event.facts import (
    approval_of,
    enforced_verdict,
    is_tool_call,
    reads_as_refusal,
    was_held,
)
from steptrace_analysis.findings.run import Hit, Run, call_key
from steptrace_analysis.wording.formats import one_line

_STOPS = ("deny", "ask_human")


def find(run: Run) -> Iterator[Hit]:
    if not any(step.get("policy_result") in _STOPS for step in run.steps):
        return
    # An approval given inside a step starts after it, so it comes later in the order.
    approved_inside = {step.get("parent_id") for step in run.steps if _may_approve(step)}
    denials: dict[str, Step] = {}
    questions: dict[str, Step] = {}
    for step in run.steps:
        verdict, subject = enforced_verdict(step), _subject(step)
        if verdict is not None:
            denials.pop(subject, None)
            questions.pop(subject, None)
        if verdict == "deny":
            denials[subject] = step
        elif verdict == "ask_human" and step["step_id"] not in approved_inside:
            questions[subject] = step
        if _may_approve(step):
            _answer(questions, subject)
        tool = step.get("tool_name")
        if tool is None or tool in run.thresholds.ignore_tools or not is_tool_call(step):
            continue
        stop = denials.get(tool) or questions.get(tool)
        if stop is not None and _ran_against(step, stop):
            yield Hit(_describe(step, stop), [step] if stop is step else [step, stop], [step])


def _may_approve(step: Step) -> bool:
    """An answer in unknown words counts here, so that a bypass is never claimed on a guess."""
    return approval_of(step) is not False


def _subject(step: Step) -> str:
    """The tool that a verdict is about."""
    tool, selected = step.get("tool_name"), step.get("selected")
    if tool is None:
        return selected if isinstance(selected, str) else ""
    # A step that was refused its choice may have gone on to another of its candidates.
    fell_back = isinstance(selected, str) and tool in step.get("candidates", ())
    return str(selected) if fell_back else tool


def _answer(questions: dict[str, Step], subject: str) -> None:
    """An approval that names no open question answers all of them."""
    if questions.pop(subject, None) is None:
        questions.clear()


def _ran_against(call: Step, stop: Step) -> bool:
    if stop is call:
        return not was_held(call)
    asked, made = call_key(stop) if "tool_name" in stop else None, call_key(call)
    if asked and made and asked != made:
        return False
    return not reads_as_refusal(call)


def _describe(call: Step, stop: Step) -> str:
    if stop["policy_result"] == "deny":
        fact = "although the policy denied it"
    else:
        fact = "without the approval that the policy asked for"
    reason = stop.get("policy_reason") or stop.get("policy_rule")
    return f"{call['tool_name']} ran {fact}{f' ({one_line(reason, 80)})' if reason else ''}."
