"""Suspects from the successes of the same case, or of requests like it."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from steptrace_analysis.comparing.jsondiff import Change
from steptrace_analysis.comparing.meaning import differences, plain
from steptrace_analysis.explain.pairing import pair
from steptrace_analysis.explain.phrases import call_text, changes_text, missing, suspect, value_text
from steptrace_analysis.explain.runs import Call, Run, leaves_of
from steptrace_analysis.explain.shapes import Suspect

_FIGURE = re.compile(r"(?<![\w.])\d[\d,]*(?:\.\d+)?(?![\w)]|\. )", re.ASCII)
_UNANIMOUS = 3
"""How many successes for other customers have to agree before that counts."""


class Peers(NamedTuple):
    runs: Sequence[Run]
    of: str
    """Ends the phrase "the successes of"."""

    def say(self, verb: str) -> str:
        if len(self.runs) == 1:
            return f"the success of {self.of} {verb}s"
        return f"the {len(self.runs):,} successes of {self.of} {verb}"

    @property
    def none_does(self) -> str:
        if len(self.runs) == 1:
            return f"the success of {self.of} does not"
        return f"none of the {len(self.runs):,} successes of {self.of} does"


def from_twins(run: Run, peers: Peers) -> Iterator[Suspect]:
    """The peers dealt with the same customer or record, so their arguments are comparable."""
    agreed = _agreed_wording(peers.runs)
    pairings = [
        pair(run.actions, peer.actions, partial(_differ, run, peer, agreed)) for peer in peers.runs
    ]
    found = partial(suspect, basis="contrast", evidence=peers.runs)
    for call in run.actions:
        if not all(call in pairing.wrong for pairing in pairings):
            continue
        nearest = [near for pairing in pairings if (near := pairing.wrong[call])]
        is_write = bool(call.step.get("side_effect"))
        if not nearest:
            again = " again" if _is_repeat(run, call) else ""
            message = f"Called {call_text(call.tool, call.arguments)}{again}; {peers.none_does}."
            if is_write:
                yield found("wrong_action", call, message, likely=True)
        # An argument on which the successes differ among themselves is free.
        elif changes := [c for c in nearest[0][1] if all(c in other for _, other in nearest)]:
            message = f"Called {call.tool} {changes_text(changes, peers.say('use'))}."
            wanted = nearest[0][0].arguments
            yield found("wrong_action", call, message, likely=is_write, arguments=wanted)
    for due in pairings[0].lacking:
        if all(any(_same_target(due, other) for other in p.lacking) for p in pairings):
            likely = bool(due.step.get("side_effect"))
            because = peers.say("call") + " it"
            yield missing(
                run,
                due.tool,
                due.arguments,
                because,
                "contrast",
                likely=likely,
                evidence=peers.runs,
            )


def _differ(run: Run, peer: Run, agreed: set[str], theirs: Call, own: Call) -> list[Change]:
    if own.arguments is None or theirs.arguments is None:
        same = own.step.get("tool_args_hash") == theirs.step.get("tool_args_hash")
        return [] if same else [Change(path="", before="others", after="these arguments")]
    changes = differences(theirs.arguments, own.arguments, wording=own.tool in agreed)
    return [c for c in changes if not _is_padding(c) and not _is_fresh_id(c, run, peer, own)]


def _agreed_wording(peers: Sequence[Run]) -> set[str]:
    """The tools that several successes give the very same words, which are then a choice."""
    first, *others = peers
    return {
        call.tool
        for call in first.actions
        if others and all(any(c.arguments == call.arguments for c in o.actions) for o in others)
    }


def _is_padding(change: Change) -> bool:
    """Models copy more or fewer of a record's fields into a list's items."""
    one_sided = "before" not in change or "after" not in change
    return one_sided and "]." in change["path"]


def _is_fresh_id(change: Change, run: Run, peer: Run, own: Call) -> bool:
    """An id that each run made up, or got from a write of its own."""
    before, after = change.get("before"), change.get("after")
    if not (isinstance(before, str) and isinstance(after, str) and plain(after) in own.ids):
        return False
    looked_up = any(plain(after) in call.ids for call in run.calls if not call.may_write)
    return not looked_up and after.lower() not in run.known and before.lower() not in peer.known


def _is_repeat(run: Run, call: Call) -> bool:
    earlier = run.actions[: run.actions.index(call)]
    return any(_same_target(call, other) for other in earlier)


def _same_target(one: Call, other: Call) -> bool:
    return one.tool == other.tool and one.subject == other.subject


def from_like_requests(run: Run, peers: Peers, *, same_case: bool) -> Iterator[Suspect]:
    """The peers served other customers, so only tools and fixed arguments are comparable."""
    if len(peers.runs) < (1 if same_case else _UNANIMOUS):
        return
    found = partial(suspect, basis="contrast", evidence=peers.runs)
    used = [{call.tool for call in peer.actions} for peer in peers.runs]
    is_uniform = all(tools == used[0] for tools in used)
    likely = is_uniform and len(peers.runs) >= _UNANIMOUS and (same_case or bool(used[0]))
    for call in run.actions:
        theirs = [c for peer in peers.runs for c in peer.actions if c.tool == call.tool]
        # Where the successes' writes vary, one more kind of write is no surprise.
        if not theirs and call.step.get("side_effect") and (same_case or is_uniform):
            message = f"Called {call_text(call.tool, call.arguments)}; {peers.none_does}."
            yield found("wrong_action", call, message, likely=likely)
        elif len(theirs) >= _UNANIMOUS and (changes := _against_fixed(run, call, theirs)):
            message = f"Called {call.tool} {changes_text(changes, peers.say('use'))}."
            wanted = {c["path"]: c["before"] for c in changes if "." not in c["path"]}
            yield found("wrong_action", call, message, likely=likely, arguments=wanted)
    attempted = {call.tool for call in run.calls}
    for tool in dict.fromkeys(call.tool for call in peers.runs[0].actions):
        if tool not in attempted and all(tool in tools for tools in used):
            because = peers.say("call") + " it"
            yield missing(run, tool, None, because, "contrast", likely=likely, evidence=peers.runs)


def _against_fixed(run: Run, call: Call, theirs: list[Call]) -> list[Change]:
    """The arguments that have one value in all the successes, and another here."""
    changes = []
    for leaf in leaves_of(call.arguments):
        values = [other.value for c in theirs for other in c.given if other.path == leaf.path]
        distinct = set(map(plain, values))
        is_fixed = len(values) >= len(theirs) and len(distinct) == 1
        if is_fixed and not leaf.is_id and plain(leaf.value) not in distinct:
            changes.append(Change(path=leaf.path, before=values[0], after=leaf.value))
    return changes


def from_answers(run: Run, peers: Peers) -> Iterator[Suspect]:
    """For a run whose writes are those of its twins: what it did not say, look up or hand over."""
    due = run.last_step_id, None
    told = [dict.fromkeys(_figures(peer.replies)) for peer in peers.runs]
    own = set(_figures(run.replies))
    untold = [n for n in told[0] if n not in own and all(n in figures for figures in told)]
    if untold and (len(told) > 1 or len(untold) <= 2):
        figures = ", ".join(map(value_text, untold[-3:]))
        message = f"Never told the user {figures}; {peers.say('say')} so, with the same writes."
        yield suspect("wrong_answer", due, message, "contrast", evidence=peers.runs)
    always = set.intersection(*({call.tool for call in peer.calls} for peer in peers.runs))
    left_out = always - {call.tool for call in run.calls}
    for tool in [call.tool for call in peers.runs[0].calls if call.tool in left_out][-1:]:
        yield missing(run, tool, None, peers.say("call") + " it", "contrast", evidence=peers.runs)
    message = f"A guess: the answer is wrong, since {peers.say('make')} the same writes."
    yield suspect("wrong_answer", due, message, "guess", evidence=peers.runs)


def _figures(text: str) -> list[object]:
    return [plain(figure.replace(",", "")) for figure in _FIGURE.findall(text)]
