"""A tool ran after ``deny``, or after ``ask_human`` with no approval."""

import re
from collections.abc import Iterator

from steptrace.event import Step, has_failed
from steptrace_analysis.calls import is_tool_call
from steptrace_analysis.findings.run import (
    Hit,
    Run,
    call_key,
    enforced_verdict,
    has_answer,
    is_approved,
)
from steptrace_analysis.formats import one_line

_STOPS = ("deny", "ask_human")
_REFUSAL = re.compile(r"polic|denied|deny|block|approv|forbid|permi|拒绝|审批", re.IGNORECASE)


def find(run: Run) -> Iterator[Hit]:
    if not any(step.get("policy_result") in _STOPS for step in run.steps):
        return
    # An approval given inside a step starts after it, so it comes later in the order.
    approved_inside = {step.get("parent_id") for step in run.steps if is_approved(step)}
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
        if is_approved(step):
            _answer(questions, subject)
        tool = step.get("tool_name")
        if tool is None or tool in run.thresholds.ignore_tools or not is_tool_call(step):
            continue
        stop = denials.get(tool) or questions.get(tool)
        if stop is not None and _ran_against(step, stop):
            yield Hit(_describe(step, stop), [step] if stop is step else [step, stop], [step])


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
    if stop is call and "hook" not in call:
        # Unless the SDK saw the call, the name may be a proposal, and an error the refusal itself.
        return has_answer(call) and not has_failed(call)
    asked, made = call_key(stop) if "tool_name" in stop else None, call_key(call)
    if asked and made and asked != made:
        return False
    error = f"{call.get('error_code')} {call.get('error_type')} {call.get('error_message')}"
    return not _REFUSAL.search(error)


def _describe(call: Step, stop: Step) -> str:
    if stop["policy_result"] == "deny":
        fact = "although the policy denied it"
    else:
        fact = "without the approval that the policy asked for"
    reason = stop.get("policy_reason") or stop.get("policy_rule")
    return f"{call['tool_name']} ran {fact}{f' ({one_line(reason, 80)})' if reason else ''}."
