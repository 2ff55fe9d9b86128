"""Two tasks for the terminal, aligned by step."""

from collections.abc import Iterator

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from steptrace_analysis.comparing.jsondiff import Change
from steptrace_analysis.comparing.shapes import Comparison, Row
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.wording.formats import count, one_line
from steptrace_app.terminal.console import plain
from steptrace_app.terminal.step_tree import window
from steptrace_app.terminal.task_view import figures

_MARKS = {
    "same": ("=", "dim"),
    "changed": ("~", "yellow"),
    "only_a": ("-", "red"),
    "only_b": ("+", "green"),
}
_BRIEF_CHANGES = 4


def diff_view(comparison: Comparison, *, max_rows: int | None) -> Iterator[Text]:
    """With a limit, the rows around the first divergence, each with its first few changes."""
    a, b = comparison["a"], comparison["b"]
    yield plain(comparison["summary"], "bold")
    for name, task in (("A", a), ("B", b)):
        yield plain(f"\n{name}: {task['task_id']}", "bold")
        yield plain(task["diagnosis"]["sentence"])
    yield Text()
    left, right = {"": "A", **figures(a)}, {"": "B", **figures(b)}
    width = max(map(cell_len, left.values())) + 2
    for name in left:
        style = "dim" if left[name] == right[name] else ""
        yield Text(f"{name:<12}{set_cell_size(left[name], width)}{right[name]}", style)
    for name, only in (("A", comparison["findings_gone"]), ("B", comparison["findings_new"])):
        if only:
            yield Text(f"Findings only in {name}: {', '.join(only)}")

    rows, first = comparison["rows"], comparison["first_divergence"]
    shown = window(len(rows), first or 0, max_rows)
    digits = len(str(max(a["step_count"], b["step_count"])))
    yield Text(
        f"\n    {'A':>{digits}} {'B':>{digits}}  = same  ~ changed  - only A  + only B", "dim"
    )
    if shown.start:
        yield Text(f"  … {count(shown.start, 'earlier row')}", "dim")
    for index in shown:
        yield _row(rows[index], digits, is_first=index == first)
        yield from _changes(rows[index], None if max_rows is None else _BRIEF_CHANGES, digits)
    if shown.stop < len(rows):
        yield Text(f"  … {count(len(rows) - shown.stop, 'later row')}", "dim")


def _row(row: Row, digits: int, *, is_first: bool) -> Text:
    mark, style = _MARKS[row["status"]]
    style = style if row["diverges"] else "dim"
    sides = {"A": row["a"], "B": row["b"]}
    places = " ".join(f"{side['number'] if side else '':>{digits}}" for side in sides.values())
    label = " | ".join(dict.fromkeys(one_line(side["label"]) for side in sides.values() if side))
    line = Text.assemble("▶ " if is_first else "  ", plain(f"{mark} {places}  {label}", style))
    if row["reordered"]:
        line.append(" (in another order)", "dim")
    errors = {name: side["error"] for name, side in sides.items() if side}
    for error in dict.fromkeys(filter(None, errors.values())):
        whose = [name for name in errors if errors[name] == error]
        line.append(
            plain(f" ✗ {'' if len(whose) == len(errors) else whose[0] + ': '}{error}", "red")
        )
    return line


def _changes(row: Row, limit: int | None, digits: int) -> Iterator[Text]:
    indent = " " * (2 * digits + 9)
    listed = row["changes"][:limit]
    for change in listed:
        yield plain(f"{indent}{one_line(change['path'])}: {_values(change, limit)}")
    if more := len(row["changes"]) - len(listed) + row["more_changes"]:
        yield Text(f"{indent}… {count(more, 'more change')}", "dim")


def _values(change: Change, limit: int | None) -> str:
    chars = 500 if limit is None else 50
    return " → ".join(
        one_line(as_text(change.get(key)), chars) if key in change else "(absent)"
        for key in ("before", "after")
    )
