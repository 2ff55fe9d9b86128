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
    found: list[Suspect] = []
    for suspect in _by_strength(run, others):
        if found:  # A later mistake may well follow from the first.
            suspect["confidence"] = "possible"
        if not any(_is_the_same(suspect, other) for other in found):
            found.append(suspect)
        if len(found) == _MOST:
            break
    return found


def _is_the_same(one: Suspect, other: Suspect) -> bool:
    if one["tool_name"] != other["tool_name"]:
        return False
    both_missing = one["kind"] == other["kind"] == "missing_action"
    return both_missing or (one["step_id"] == other["step_id"] and one["kind"] != "missing_action")


def _by_strength(run: Run, others: Others) -> Iterator[Suspect]:
    task, scored = run.task, list(own_record.from_scores(run))
    yield from (suspect for suspect in scored if suspect["basis"] == "label")
    if task["success"] and task["success_basis"] == "judged":
        return
    has_failed = task["success"] is False
    has_ended = task["outcome"] not in ("running", "awaiting_approval")
    crash = list(own_record.from_crash(run))
    compared = list(from_expectations(run)) if has_ended else []
    compared += (suspect for suspect in scored if suspect["basis"] == "expected")
    is_settled = bool(compared or crash)
    if has_failed and not compared:
        compared, had_twins = _compared(run, others)
        is_settled |= had_twins
    # What a crash kept the agent from doing is no mistake of its own.
    yield from (s for s in compared if not crash or s["kind"] == "wrong_action")
    yield from (suspect for suspect in scored if suspect["basis"] == "judge")
    yield from own_record.from_findings(run, mild=False)
    yield from own_record.from_failed_calls(run, writes=True)
    yield from crash
    if not has_failed:
        return
    reads = list(own_record.from_failed_calls(run, writes=False))
    went_on = bool(run.actions) and task["outcome"] in ("completed", "escalated")
    yield from () if went_on else reads
    if not is_settled and (task["success_basis"] == "judged" or not task["tool_failures"]):
        siblings = others.same_request(run, success=False)
        yield from guesses(run, siblings, others.habits(run), others.writes(run))
    yield from reads
    yield from own_record.from_findings(run, mild=True)


def _compared(run: Run, others: Others) -> tuple[list[Suspect], bool]:
    """Also says whether there were twins, which leave nothing to guess."""
    successes = others.same_request(run, success=True)
    of = "this case" if run.task["case_id"] else "this request"
    twins = Peers([other for other in successes if same_subject(run, other)], of)
    if twins.runs:
        found = list(contrast.from_twins(run, twins))
        if not found and not any(own_record.from_failed_calls(run, writes=True)):
            found += contrast.from_answers(run, twins)
        return found, True
    peers = Peers(successes, of) if successes else Peers(others.like_requests(run), "like requests")
    found = list(contrast.from_like_requests(run, peers, same_case=bool(successes)))
    return [*found, *others.habits(run).broken_by(run)], False
