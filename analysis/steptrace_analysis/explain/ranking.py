"""Up to three suspects, from the strongest evidence to the weakest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from steptrace_analysis.explain import contrast, own_record
from steptrace_analysis.explain.contrast import Peers
from steptrace_analysis.explain.expected import from_expectations
from steptrace_analysis.explain.guesses import guesses
from steptrace_analysis.explain.habits import Habits
from steptrace_analysis.explain.likeness import same_subject
from steptrace_analysis.explain.runs import Run
from steptrace_analysis.explain.shapes import Suspect

_MOST = 3


class Others(Protocol):
    """The other tasks. They are asked for only when stronger evidence leaves room."""

    def same_request(self, run: Run, *, success: bool) -> Sequence[Run]:
        """Those of the same case or, without one, those that ask the same about the same thing."""

    def like_requests(self, run: Run) -> Sequence[Run]:
        """Successes."""

    def habits(self, run: Run) -> Habits: ...

    def writes(self, run: Run) -> Mapping[str, int]:
        """The tools that write, with how many tasks call each."""


def suspects(run: Run, others: Others) -> list[Suspect]:
    found: dict[tuple[str | None, str | None], Suspect] = {}
    for suspect in _by_strength(run, others):
        is_missing = suspect["kind"] == "missing_action"
        key = (None, suspect["tool_name"]) if is_missing else (suspect["step_id"], None)
        if found:  # A later mistake may well follow from the first.
            suspect["confidence"] = "possible"
        # A refused write is one suspect, whether as an error or as a missing action.
        if not any(
            s["step_id"] == key[0] and s["tool_name"] == suspect["tool_name"]
            for s in found.values()
        ):
            found.setdefault(key, suspect)
        if len(found) == _MOST:
            break
    return list(found.values())


def _by_strength(run: Run, others: Others) -> Iterator[Suspect]:
    task, scored = run.task, list(own_record.from_scores(run))
    yield from (suspect for suspect in scored if suspect["basis"] == "label")
    if task["success"] and task["success_basis"] == "judged":
        return
    has_ended = task["outcome"] not in ("running", "awaiting_approval")
    crash = list(own_record.from_crash(run))
    stated = list(from_expectations(run)) if has_ended else []
    stated += (suspect for suspect in scored if suspect["basis"] == "expected")
    compared = stated or (list(_compared(run, others)) if task["success"] is False else [])
    # What a crash kept the agent from doing is no mistake of its own.
    yield from (s for s in compared if not crash or s["kind"] == "wrong_action")
    yield from (suspect for suspect in scored if suspect["basis"] == "judge")
    yield from own_record.from_findings(run, mild=False)
    yield from own_record.from_failed_calls(run, writes=True)
    yield from crash
    if task["success"] is not False:
        return
    reads = list(own_record.from_failed_calls(run, writes=False))
    went_on = bool(run.actions) and task["outcome"] in ("completed", "escalated")
    yield from () if went_on else reads
    if not compared and not crash:
        yield from guesses(run, others.same_request(run, success=False), others.writes(run))
    yield from reads
    yield from own_record.from_findings(run, mild=True)


def _compared(run: Run, others: Others) -> Iterator[Suspect]:
    of = "this case" if run.task["case_id"] else "this request"
    successes = others.same_request(run, success=True)
    if twins := [other for other in successes if same_subject(run, other)]:
        found = list(contrast.from_twins(run, Peers(twins, of)))
        failed = any(own_record.from_failed_calls(run, writes=True))
        yield from found or (() if failed else contrast.from_answers(run, Peers(twins, of)))
        return
    if successes:
        yield from contrast.from_like_requests(run, Peers(successes, of), same_case=True)
    elif like := others.like_requests(run):
        yield from contrast.from_like_requests(run, Peers(like, "like requests"), same_case=False)
    yield from others.habits(run).broken_by(run)
