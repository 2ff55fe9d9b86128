"""How a task ended, and whether that was a success."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple, get_args

from steptrace.event import Step
from steptrace.event.facts import has_inferred_terminal
from steptrace_analysis.contract.task import Outcome, Score, Terminal
from steptrace_analysis.tasks.merge import ended_at, is_timed, order_times
from steptrace_analysis.tasks.scores import JUDGE_PREFIX, by_judge

SILENCE = timedelta(minutes=30)
"""A task without a terminal stops being ``running`` this long after its last event."""

TERMINALS: tuple[Terminal, ...] = get_args(Terminal)

COULD_NOT_RUN = "CASE_COULD_NOT_RUN"
"""The terminal reason of a trial that is neither a success nor a failure."""

_GOOD_END = r"(complet|succe|finish|resolv|solv|achiev|answer|done|ok|pass)"
_NEGATED = (
    rf"\b(in|un) ?{_GOOD_END}|(\b(no|never|unable)|not|n['’]t) ?(\w+ )?{_GOOD_END}"
    r"|(未|不|没|无法).?(完成|成功|解决)"
)
# Cancelling an order, or rejecting a claim, may be just what the agent was asked to do.
_JOB = r"(cancel|reject|den[iy]|refus|block|declin|取消|拒绝)\w*"
_WENT_WELL = re.compile(
    rf"{_JOB}.*(successful|succeeded|success$|成功)|(successfully|成功).*{_JOB}"
)
_MAY_BE_THE_JOB = re.compile(
    r"(?!.*\b(task|run|job|agent|user|request|call|tool|policy|approval|by|fail\w*|error)\b)"
    rf"(\w+ ){{1,3}}{_JOB}|订单已?取消"
)
_PLAIN_WORDS = frozenset(
    {"success", "succeeded", "done", "ok", "complete", "finished", "failure", "fail", "error"}
    | {"成功", "完成", "失败"}
)
# `completed_without_errors` names a bad ending only to rule it out.
_RULED_OUT = re.compile(r"\b(no|without|within|under) (errors?|failures?|budget|limits?)\b|无错误")
# The first pattern that is found wins, so `not_completed` and `approval_rejected` are failures.
_NEAREST: tuple[tuple[Outcome, str], ...] = (
    ("budget_exhausted", r"budget|exhaust|\b(max|limit|quota)|too many|out of|预算|超限|上限"),
    ("escalated", r"escalat|hand ?(ed )?(off|over)|transfer(red)? to|转人工|转交|升级"),
    (
        "failed",
        r"fail|error|reject|den(y|ied)|abort|cancel|crash|timed? ?out|exception|refus|block"
        r"|retryable|invalid|kill|interrupt|g[ai]ve up|stopped by"
        rf"|失败|错误|拒绝|取消|超时|中断|放弃|{_NEGATED}",
    ),
    (
        "awaiting_approval",
        r"wait|pending|paus|\b(needs?|requires?|ask) |(approval|input) required|suspend",
    ),
    ("awaiting_approval", r"等待|待审|人工审"),
    ("escalated", r"human|人工"),
    ("unknown", r"partial|部分"),
    ("completed", r"complet|succe|finish|solv|achiev|\b(answer|done|ok|end|stop|final|pass)"),
    ("completed", r"完成|成功|解决"),
)
_VERDICT_WORDS = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "success", "correct", "成功"), True),
    **dict.fromkeys(("false", "no", "fail", "failed", "failure", "incorrect", "失败"), False),
    **dict.fromkeys(("good", "ok", "right", "正确", "通过", "好"), True),
    **dict.fromkeys(("bad", "wrong", "错误", "不通过"), False),
}


class Ending(NamedTuple):
    outcome: Outcome
    inferred: bool
    reason: str | None
    incomplete: bool


def nearest_outcome(terminal: str) -> Outcome:
    """Map a sender's own word for an ending. One that resembles nothing is ``unknown``."""
    if terminal in TERMINALS:
        return terminal
    words = _as_words(terminal)
    for outcome in TERMINALS:
        if words == outcome.replace("_", " "):
            return outcome
    words = _RULED_OUT.sub("", words)
    if _WENT_WELL.search(words) and not re.search(_NEGATED, words):
        return "completed"
    if _MAY_BE_THE_JOB.fullmatch(words):
        return "unknown"
    return next((outcome for outcome, sign in _NEAREST if re.search(sign, words)), "unknown")


def is_a_guess(terminal: str) -> bool:
    words = _as_words(terminal)
    return words not in _PLAIN_WORDS and words.replace(" ", "_") not in TERMINALS


def _as_words(terminal: str) -> str:
    return re.sub(r"[\s_-]+|(?<=[a-z])(?=[A-Z])", " ", terminal.strip()).lower()


def ending(steps: list[Step]) -> Ending:
    """The last terminal, by when its step ended: a task's own step starts first."""
    openers = [step for step in steps if _is_left_open(step)]
    terminals = [step for step in steps if "terminal" in step]
    declared_in = {step.get("trace_id") for step in terminals if not has_inferred_terminal(step)}
    terminals = [
        s for s in terminals if not has_inferred_terminal(s) or s.get("trace_id") not in declared_in
    ]
    if not terminals:
        return Ending("running", False, None, bool(openers) or _has_orphans(steps))
    times = order_times(steps) if openers or len(terminals) > 1 else {}

    def end(step: Step) -> str:
        return ended_at(step) if is_timed(step) else times.get(step["step_id"], "")

    def lateness(step: Step) -> tuple[str, int, bool, str]:
        return (
            end(step),
            step.get("seq", 0),
            step["terminal"] != "awaiting_approval",
            step["step_id"],
        )

    last = max(terminals, key=lateness) if len(terminals) > 1 else terminals[0]
    return Ending(
        outcome=nearest_outcome(last["terminal"]),
        inferred="terminal" in last.get("derived", ()),
        reason=last.get("terminal_reason"),
        incomplete=any(is_timed(step) and step["started_at"] > end(last) for step in openers),
    )


def verdict(steps: list[Step], scores: Sequence[Score]) -> bool | None:
    return verdict_and_judge(steps, scores)[0]


def verdict_and_judge(steps: list[Step], scores: Sequence[Score]) -> tuple[bool | None, str | None]:
    """The latest explicit verdict. A score is later than any step that has no time.

    A judge decides only where nobody else has. Judges check different things, so one's failure
    stands against another's pass.
    """
    verdicts = [
        (ended_at(step) if is_timed(step) else "", 0, index, step["success"])
        for index, step in enumerate(steps)
        if "success" in step
    ]
    judges: dict[str, bool] = {}
    for index, score in enumerate(scores):
        if score["name"].lower() == "success" and (value := truth(score["value"])) is not None:
            if by_judge(score):
                judges[score["source"].removeprefix(JUDGE_PREFIX)] = value
            else:
                verdicts.append((score.get("created_at", "~"), 1, index, value))
    if verdicts:
        return max(verdicts)[-1], None
    return min((value, name) for name, value in judges.items()) if judges else (None, None)


def default_success(outcome: Outcome, *, escalated_is_success: bool = False) -> bool | None:
    """Success without a verdict. Anything unfinished for good is a failure."""
    if outcome in ("running", "unreported", "awaiting_approval"):
        return None
    return outcome == "completed" or (outcome == "escalated" and escalated_is_success)


def truth(value: bool | float | str) -> bool | None:
    return _VERDICT_WORDS.get(value.strip().lower()) if isinstance(value, str) else value >= 0.5


def _is_left_open(step: Step) -> bool:
    declared = step["kind"] == "task" and "kind" not in step.get("derived", ())
    return declared and "terminal" not in step


def _has_orphans(steps: list[Step]) -> bool:
    ids = {step["step_id"] for step in steps}
    return any("parent_id" in step and step["parent_id"] not in ids for step in steps)
