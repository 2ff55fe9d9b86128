"""The results of many replays, for people: a cohort, repeated trials, and a sweep."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from rich.progress import track
from rich.table import Table

from steptrace_analysis.wording.formats import count, money, number, one_line, percent
from steptrace_app.terminal.console import console, plain, say
from steptrace_replay.contract.result import Isolation
from steptrace_replay.experiments.cohort import Cohort
from steptrace_replay.experiments.sweep import Probe, Sweep
from steptrace_replay.experiments.trials import Trials
from steptrace_replay.recorded.faults import FAULT_TYPES

T = TypeVar("T")

_MOST_GROUPS = 10
_MOST_FILES = 10
_STATUS_STYLES = {"handled": "green", "mishandled": "bold red"}


def with_progress(runs: Iterable[T], total: int) -> Iterator[T]:
    """A bar on a terminal, and in a log a line for each tenth of a long job."""
    if console(stderr=True).is_terminal:
        yield from track(runs, "Replaying", total, console=console(stderr=True), transient=True)
        return
    for done, run in enumerate(runs, 1):
        if total >= 50 and done % (total // 10) == 0:
            say(f"Replayed {done:,} of {total:,}", stderr=True)
        yield run


def print_cohort(cohort: Cohort) -> None:
    counts = {
        "identical": cohort["identical"],
        "better": cohort["better"],
        "worse": cohort["worse"],
        "different, but no better or worse": cohort["same"],
        "inconclusive": cohort["inconclusive"],
        "could not run": cohort["errors"],
    }
    told = ", ".join(f"{n:,} {label}" for label, n in counts.items() if n or label == "worse")
    say(f"{count(cohort['tasks'], 'replay')}: {told}", "bold")
    if cohort["compared"]:
        sides = cohort["before"], cohort["after"]
        _print_table(
            [f"The {cohort['compared']:,} that reached an end", "Old", "New"],
            [
                ["Success rate", *(percent(side["success_rate"]) for side in sides)],
                ["Mean steps", *(number(side["mean_steps"], 1) for side in sides)],
                ["Tool failures", *(number(side["tool_failures"]) for side in sides)],
                ["Cost in production", *(money(side["cost_usd"]) for side in sides)],
            ],
        )
        if unpriced := max(side["unpriced_tasks"] for side in sides):
            say(f"The cost leaves out {count(unpriced, 'task')} with no known price.", "dim")
    if cohort["unjudged"]:
        runs = count(cohort["unjudged"], "new run")
        say(f"{runs} count by how they ended, where the old ones had a judge's verdict.", "yellow")
    for group in cohort["divergences"][:_MOST_GROUPS]:
        where = f" at {group['name']}" if group["name"] else ""
        say(f"\n{len(group['task_ids']):,} × {group['type'].replace('_', ' ')}{where}", "bold")
        say(f"  {group['example']}")
        say(f"  such as {', '.join(group['task_ids'][:3])}", "dim")
    if (more := len(cohort["divergences"]) - _MOST_GROUPS) > 0:
        say(f"\n… and {count(more, 'more group')}; --json lists them all.")
    print_spent(cohort["spent_usd"])
    print_isolation(result["isolation"] for result in cohort["results"])


def print_trials(trials: Trials) -> None:
    headline = f"{trials['succeeded']} of {count(trials['decided'], 'run')} succeeded"
    if trials["interval"]:
        low, high = map(percent, trials["interval"])
        headline += f": {percent(trials['success_rate'])} (95% interval {low} to {high})"
    if undecided := trials["runs"] - trials["decided"]:
        headline += f"; {undecided} more reached no verdict"
    say(headline, "bold")
    _print_table(
        ["Runs", "Outcome", "Tools", "For example"],
        [
            [
                e["runs"],
                e["outcome"],
                one_line(" → ".join(e["tool_path"])),
                e["replay_task_id"] or "",
            ]
            for e in trials["endings"]
        ],
    )
    for reason in dict.fromkeys(r["summary"] for r in trials["results"] if not r["after"]):
        say(reason, "yellow")
    print_spent(trials["spent_usd"])
    print_isolation(result["isolation"] for result in trials["results"])


def print_sweep(sweep: Sweep) -> None:
    say(f"{sweep['mishandled']} of {count(len(sweep['probes']), 'fault')} mishandled", "bold")
    calls: dict[tuple[int, str], dict[str, Probe]] = {}
    for probe in sweep["probes"]:
        calls.setdefault((probe["step_number"], probe["tool"]), {})[probe["fault"]] = probe
    _print_table(
        ["Step", "Tool", *FAULT_TYPES],
        [[*call, *(_cell(row.get(fault)) for fault in FAULT_TYPES)] for call, row in calls.items()],
    )
    if sweep["mishandled"]:
        say("To look at one, replay with --fail STEP=FAULT.", "dim")
    reasons = (p["result"]["summary"] for p in sweep["probes"] if p["status"] == "inconclusive")
    for reason in dict.fromkeys(reasons):
        say(reason, "yellow")
    if not any(probe["fault"] == "lost" for probe in sweep["probes"]):
        say("No tool is marked side_effect, so no reply was lost.", "dim")
    print_spent(sweep["spent_usd"])
    print_isolation(probe["result"]["isolation"] for probe in sweep["probes"])


def _cell(probe: Probe | None) -> Any:
    if probe is None:
        return ""
    text = ", ".join(probe["problems"]) or probe["status"]
    return plain(text.replace("_", " "), _STATUS_STYLES.get(probe["status"], "yellow"))


def print_isolation(isolations: Iterable[Isolation | None]) -> None:
    """Of one run or of many, each fact once."""
    known = [isolation for isolation in isolations if isolation]
    for summary, level in {one["summary"]: one["level"] for one in known}.items():
        say(summary, "dim" if level == "os" else "yellow")
    if opened := dict.fromkeys(phrase for one in known for phrase in one["opened"]):
        say(f"Opened: {'; '.join(opened)}", "yellow")
    if files := sorted({file for one in known for file in one["files"]}):
        more = f" and {len(files) - _MOST_FILES:,} more" if len(files) > _MOST_FILES else ""
        say(f"The agent tried to change, in vain: {', '.join(files[:_MOST_FILES])}{more}")


def print_spent(usd: float | None) -> None:
    if usd != 0:
        say(f"Spent on the live model: {money(usd)}")


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(plain(cell, getattr(cell, "style", "")) for cell in row))
    say("")
    console().print(table)
