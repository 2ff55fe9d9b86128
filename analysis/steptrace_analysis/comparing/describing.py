"""A comparison in a sentence or two."""

from collections.abc import Collection, Sequence
from itertools import takewhile

from steptrace_analysis.comparing.jsondiff import Change
from steptrace_analysis.comparing.shapes import Row, Side
from steptrace_analysis.comparing.weighing import Scale, is_notable
from steptrace_analysis.contract.task import Task
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.wording.formats import one_line


def divergence(rows: Sequence[Row], first: int, writes: Collection[int]) -> str:
    """``writes`` are the rows of calls that write. The first that diverges is named as well."""
    text, told = _difference(rows, first)
    sentence = f"The tasks diverge at {text}."
    write = next((n for n in sorted(writes) if rows[n]["diverges"]), None)
    if write is None or write in told:
        return sentence
    return f"{sentence} Their writes first differ at {_difference(rows, write, alone=True)[0]}."


def other_ending(a: Task, b: Task, scale: Scale) -> str | None:
    """How two tasks that behave alike differ all the same, if they do."""
    start = "The tasks take the same steps, but"
    if a["outcome"] != b["outcome"]:
        return f"{start} A's outcome is {a['outcome']} and B's is {b['outcome']}."
    if scale.only_one_succeeded:
        did = ["succeeded" if task["success"] else "failed" for task in (a, b)]
        return f"{start} A {did[0]} and B {did[1]}."
    if scale.same_input and a["output"] != b["output"]:
        return f"{start} their outputs differ."
    return None


def changed_write(rows: Sequence[Row], writes: Collection[int]) -> str:
    """The first write with other arguments, as a sentence to append. It may be empty."""
    for index in sorted(writes):
        side, notable = rows[index]["a"], filter(is_notable, rows[index]["changes"])
        if side and (change := next(notable, None)):
            return f" Their writes first differ at {_place(side)}: {_change(change)}."
    return ""


def agreement(rows: Sequence[Row]) -> str:
    apart = {
        "with reads in another order": any(row["reordered"] for row in rows),
        "with more talk in one": any(not (r["reordered"] or (r["a"] and r["b"])) for r in rows),
        "on different data": any(r["status"] == "changed" and not r["reordered"] for r in rows),
    }
    ways = [way for way, holds in apart.items() if holds]
    return ", ".join(["The tasks take the same steps to the same outcome", *ways]) + "."


def _difference(
    rows: Sequence[Row], at: int, *, alone: bool = False
) -> tuple[str, Collection[int]]:
    """The words for a row that differs, and the rows that they cover."""
    row = rows[at]
    a, b = row["a"], row["b"]
    if a is None or b is None:
        gap = list(takewhile(lambda row: not (row["a"] and row["b"]), rows[at:]))
        fork = _fork([row] if alone else [other for other in gap if other["diverges"]])
        return fork, _named(gap, at)
    start = _place(a)
    if bool(a["error"]) != bool(b["error"]) or not row["changes"] or _is_about_an_error(row):
        did = [f"fails ({side['error']})" if side["error"] else "works" for side in (a, b)]
        return f"{start}: in A it {did[0]}, and in B it {did[1]}", range(at, at + 1)
    return f"{start}: {_change(row['changes'][0])}", range(at, at + 1)


def _place(side: Side) -> str:
    return f"step {side['number']}, {side['label']}"


def _change(change: Change) -> str:
    was = [
        one_line(as_text(change.get(key)), 60) if key in change else "absent"
        for key in ("before", "after")
    ]
    return f"{change['path']} is {was[0]} in A and {was[1]} in B"


def _is_about_an_error(row: Row) -> bool:
    return row["changes"][0]["path"].startswith("error_")


def _fork(rows: Sequence[Row]) -> str:
    only_a, only_b = [r["a"] for r in rows if r["a"]], [r["b"] for r in rows if r["b"]]
    start = f"step {(only_a or only_b)[0]['number']}"
    if only_a and only_b:
        return f"{start}: A has {_next_action(only_a)} where B has {_next_action(only_b)}"
    return f"{start}: only {'A' if only_a else 'B'} has {_next_action(only_a or only_b)}"


def _named(gap: Sequence[Row], at: int) -> list[int]:
    """The rows that a fork names: the first action on each side."""
    named = []
    for own in ([row["a"] for row in gap], [row["b"] for row in gap]):
        first = [(n, side) for n, side in enumerate(own) if side and gap[n]["diverges"]][:2]
        named += [at + n for n, side in first if side["kind"] != "model"][:1]
    return named


def _next_action(sides: list[Side]) -> str:
    """A model call is known by the action that it asks for."""
    if sides[0]["kind"] == "model" and sides[0]["error"]:
        return f"a model call that fails ({sides[0]['error']})"
    return next((side["label"] for side in sides[:2] if side["kind"] != "model"), "a model turn")
