"""What is left to say of a failed run when no evidence points anywhere."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from steptrace_analysis.explain.likeness import terms
from steptrace_analysis.explain.phrases import call_text, missing, suspect
from steptrace_analysis.explain.runs import Run
from steptrace_analysis.explain.shapes import Suspect
from steptrace_analysis.wording.formats import words


def guesses(run: Run, siblings: Sequence[Run], writes: Mapping[str, int]) -> Iterator[Suspect]:
    """``siblings`` are the other failures of the same request. ``writes`` counts each tool's tasks."""
    own = [call for call in run.actions if call.step.get("side_effect")]
    wrong = [
        suspect(
            "wrong_action",
            call,
            f"A guess: {call_text(call.tool, call.arguments)} is"
            f" {'a later' if number else 'the first'} write, and nothing shows that it was right.",
            "guess",
        )
        for number, call in enumerate(own)
    ]
    yield from wrong[:2]
    yield from _left_out(run, siblings, writes)
    yield from wrong[2:]


def _left_out(run: Run, siblings: Sequence[Run], writes: Mapping[str, int]) -> Iterator[Suspect]:
    done = {call.tool for call in run.actions}
    tried = [
        list(dict.fromkeys(call.tool for call in other.calls if call.step.get("side_effect")))
        for other in siblings
    ]
    for tool, _ in Counter(tool for tools in tried for tool in tools).most_common():
        if tool not in done:
            having = [other for other, tools in zip(siblings, tried, strict=True) if tool in tools]
            because = "other runs of this request call it, though they failed too"
            yield _as_guess(missing(run, tool, None, because, "guess", evidence=having))
    if done:
        return
    asked = terms(run.request)
    named = {tool: terms(words(tool)) for tool in writes}
    shared = Counter(term for parts in named.values() for term in parts)
    fit = {
        t: sum(1 / shared[x] for x in parts & asked) / len(parts or "-")
        for t, parts in named.items()
    }
    for tool in sorted((t for t in fit if fit[t]), key=lambda t: (-fit[t], -writes[t], t))[:2]:
        yield _as_guess(missing(run, tool, None, "the user's words suggest it", "guess"))


def _as_guess(found: Suspect) -> Suspect:
    found["message"] = f"A guess: {found['message'].replace('Never', 'never', 1)}"
    return found
