"""Whether a call is one that was recorded: by its hash, or failing that by its arguments."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from steptrace import options
from steptrace.event import Step, notes
from steptrace.event.facts import arguments_hash, by_decorator, is_span, note
from steptrace.hashing import args_hash
from steptrace.redaction.markers import ARGUMENTS, holds_marker, stands_for
from steptrace_analysis.comparing.jsondiff import Change, diff_values
from steptrace_analysis.jsontext import as_text
from steptrace_replay.recorded.answers import Ask
from steptrace_replay.recorded.steps import arguments_of

_INDEX = re.compile(r"\[\d+\]")


def hash_of(step: Step) -> str:
    if "tool_name" not in step:
        return str(note(step, notes.ARGS_HASH))
    return arguments_hash(step) or args_hash({})


def has_arguments(step: Step) -> bool:
    field = "tool_args" if "tool_name" in step else "input"
    return field in step and field not in step.get("truncated", {})


def with_same_hash(ask: Ask, steps: Sequence[Step]) -> list[Step]:
    hashes = {ask.args_hash}
    # Where only hashes were stored, the recorded model asks for a call by its hash.
    if isinstance(ask.arguments, dict) and isinstance(ask.arguments.get(ARGUMENTS), str):
        hashes.add(ask.arguments[ARGUMENTS])
    traced = hashes | {ask.given_hash or ask.args_hash}
    keyed = options.current().privacy.keyed
    hashes, traced = ({*found, *map(keyed, found)} for found in (hashes, traced))
    return [step for step in steps if hash_of(step) in (hashes if by_decorator(step) else traced)]


def alike(ask: Ask, steps: Sequence[Step], volatile: Sequence[str]) -> list[Step]:
    """The calls that differ only in volatile arguments, or in what redaction took out.

    A call that holds a real secret matches by its hash alone, so it never gets another's result.
    """
    found = [step for step in steps if has_arguments(step) and not changes(ask, step, volatile)]
    # The hash that a model asked for fits no call when defaults, or the agent, add arguments.
    by_hash = ask.hook == "tool" and ARGUMENTS in ask.arguments and with_same_hash(ask, steps)
    if by_hash or not holds_marker(ask.arguments):
        return found
    found = found or [
        step
        for step in steps
        if stands_for(ask.arguments, arguments_of(step) if has_arguments(step) else None)
    ]
    found = [s for s in found if ask.call_id and s.get("tool_call_id") == ask.call_id] or found
    if not all(map(has_arguments, found)):
        ask.notes.append(
            f"The arguments of {ask.name} were not compared: they hold a redacted value, and only "
            "their hash is stored."
        )
    if len(set(map(hash_of, found))) > 1:
        ask.notes.append(
            f"Calls of {ask.name} differ only in what was redacted, so they got their answers "
            "in the recorded order."
        )
    return found


def changes(ask: Ask, step: Step, volatile: Sequence[str]) -> list[Change]:
    def is_volatile(path: str) -> bool:
        path = _INDEX.sub("", path).removeprefix(".")
        return any(
            fnmatchcase(spelling, pattern) or fnmatchcase(spelling, f"{pattern}.*")
            for pattern in volatile
            for spelling in (path, f"{ask.name}.{path}")
        )

    was = arguments_of(step)
    if (
        is_span(step)
        and not isinstance(was, dict)
        and ask.hook == "tool"
        and len(ask.arguments) == 1
    ):
        # Some instrumentations record a lone argument without its name.
        [(name, value)] = ask.arguments.items()
        was = {name: value if as_text(value) == as_text(was) else was}
    return [c for c in diff_values(was, ask.arguments) if not is_volatile(c["path"])]


def key_problem(steps: Sequence[Step]) -> str | None:
    """Why no call could match, if the reason is the key of the recording's hashes."""
    check = options.current().privacy.key_problem
    hashes = (step.get("tool_args_hash") or note(step, notes.ARGS_HASH) for step in steps)
    return next(filter(None, (check(found) for found in hashes if isinstance(found, str))), None)
