"""What is left to say of a failed run when no evidence points anywhere."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from steptrace_analysis.explain.likeness import terms
from steptrace_analysis.explain.phrases import call_text, missing, suspect
from steptrace_analysis.explain.runs import Call, Run
from steptrace_analysis.explain.shapes import Suspect
from steptrace_analysis.wording.formats import words

_NAMED = 3


def guesses(run: Run, siblings: Sequence[Run], writes: Mapping[str, int]) -> Iterator[Suspect]:
    """``siblings`` are other failures of the same request. ``writes`` counts each tool's tasks."""
    own = [call for call in run.actions if call.step.get("side_effect")]
    for call in own[:1]:
        yield _unproven(call, "the first write")
    for call in own[1:][-1:]:
        yield _unproven(call, "the last write")
    for call in own[1:-1]:
        yield _unproven(call, "a write")
    yield from _left_out(run, siblings, writes)


def _unproven(call: Call, what: str) -> Suspect:
    named = call_text(call.tool, call.arguments)
    message = f"A guess: {named} is {what}, and nothing shows that it was right."
    return suspect("wrong_action", call, message, "guess")


def _left_out(run: Run, siblings: Sequence[Run], writes: Mapping[str, int]) -> Iterator[Suspect]:
    """What other runs of the request write, the earliest first; then what the user's words name."""
    done = Counter(call.tool for call in run.actions)
    votes: dict[str, float] = {}
    having: dict[str, list[Run]] = {}
    for other in siblings:
        tried = {(c.tool, c.subject): c.tool for c in other.calls if c.step.get("side_effect")}
        for place, tool in enumerate(Counter(tried.values()) - done, 1):
            votes[tool] = votes.get(tool, 0) + 1 / place**2
            having.setdefault(tool, []).append(other)
    for tool in sorted(votes, key=lambda tool: -votes[tool]):
        because = "other runs of this request call it, though they failed too"
        yield _as_guess(missing(run, tool, None, because, "guess", evidence=having[tool]))
    asked = terms(run.request)
    named = {tool: terms(words(tool)) for tool in writes if not done}
    shared = Counter(term for tool in writes for term in terms(words(tool)))
    fit = {
        tool: sum(1 / shared[term] for term in parts & asked) / len(parts)
        for tool, parts in named.items()
        if parts & asked
    }
    for tool in sorted(fit, key=lambda tool: (-fit[tool], -writes[tool], tool))[:_NAMED]:
        yield _as_guess(missing(run, tool, None, "the user's words suggest it", "guess"))


def _as_guess(found: Suspect) -> Suspect:
    found["message"] = f"A guess: {found['message'].replace('Never', 'never', 1)}"
    return found
