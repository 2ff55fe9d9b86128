"""The parts that suspects' sentences share."""

from collections.abc import Sequence
from typing import Any

from steptrace_analysis.comparing.jsondiff import Change
from steptrace_analysis.explain.runs import Call, Run, leaves_of, subject_of
from steptrace_analysis.explain.shapes import Basis, Kind, Suspect
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.wording.formats import one_line
from steptrace_analysis.wording.labels import error_text, gist

_NAMED_CHANGES = 2
_LINKED_TASKS = 5


def suspect(
    kind: Kind,
    about: Call | tuple[str | None, str | None],
    message: str,
    basis: Basis,
    *,
    likely: bool = False,
    evidence: Sequence[Run] = (),
    arguments: Any = None,
) -> Suspect:
    """``about`` is a call, or a step's id and a tool."""
    step_id, tool = (about.step["step_id"], about.tool) if isinstance(about, Call) else about
    return Suspect(
        kind=kind,
        step_id=step_id,
        tool_name=tool,
        message=message,
        basis=basis,
        confidence="likely" if likely else "possible",
        evidence=[run.task_id for run in evidence[:_LINKED_TASKS]],
        arguments=arguments if isinstance(arguments, dict) else None,
    )


def missing(
    run: Run, tool: str, arguments: Any, because: str, basis: Basis, **more: Any
) -> Suspect:
    """If the write was tried and refused, it was due there. Otherwise it was due by the end."""
    named, ids = call_text(tool, arguments), {leaf.value for leaf in leaves_of(arguments)}
    tried = [call for call in run.refused(tool) if not call.subject or call.subject.value in ids]
    if tried:
        due: str | None = tried[-1].step["step_id"]
        what = f"{named} was refused ({error_text(tried[-1].step)}) and never went through"
    else:
        due, what = run.last_step_id, f"Never called {named}"
    message = f"{what}; {because}."
    return suspect("missing_action", (due, tool), message, basis, arguments=arguments, **more)


def call_text(tool: str, arguments: Any) -> str:
    """The tool with what the call is about, such as ``cancel_order for A-1001``."""
    subject = subject_of(tool, leaves_of(arguments))
    return f"{tool} for {value_text(subject.value)}" if subject else tool


def value_text(value: Any) -> str:
    return gist(value, 60) if isinstance(value, dict) else one_line(as_text(value), 60)


def changes_text(changes: Sequence[Change], other: str) -> str:
    """``with amount 1290; the successes use 129``, where ``other`` is ``the successes use``."""
    shown = changes[:_NAMED_CHANGES]
    own = (
        f"{c['path']} {value_text(c['after'])}".strip() if "after" in c else f"no {c['path']}"
        for c in shown
    )
    theirs = (value_text(c["before"]) if "before" in c else "none" for c in shown)
    more = f" ({len(changes) - len(shown):,} more differ)" if changes[len(shown) :] else ""
    return f"with {' and '.join(own)}; {other} {' and '.join(theirs)}{more}"
