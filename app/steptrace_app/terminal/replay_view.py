"""A replay's result, for people."""

from steptrace_analysis.formats import one_line
from steptrace_analysis.jsontext import dumps
from steptrace_app.terminal.console import say
from steptrace_replay.result import Divergence, ReplayResult

_SHOWN = 5
_STYLES = {"identical": "bold green", "diverged": "bold yellow"}


def print_replay(result: ReplayResult) -> None:
    crashed = any(divergence["type"] == "crash" for divergence in result["divergences"])
    if result["printed"] and (crashed or result["verdict"] == "error"):
        say(result["printed"].rstrip(), "dim", stderr=True)
    if result["verdict"] == "error":
        say(f"steptrace: {result['summary']}", "red", stderr=True)
        return
    summary = result["summary"]
    if not summary.startswith(result["verdict"]):
        summary = f"{result['verdict']}, {summary}"
    say(summary, _STYLES[result["verdict"]])
    say(f"Outcome: {result['outcome_before']} → {result['outcome_after'] or 'stopped'}")
    for divergence in result["divergences"][:_SHOWN]:
        _print_divergence(divergence)
    if (more := len(result["divergences"]) - _SHOWN) > 0:
        say(f"\n… and {more} more; --json lists them all.")
    if result["replay_task_id"]:
        say(f"\nStored as {result['replay_task_id']}", "dim")


def _print_divergence(divergence: Divergence) -> None:
    step = f"Step {divergence['step_number']}: " if divergence["step_number"] else ""
    say(f"\n{step}{divergence['message']}")
    for change in divergence["changes"][:_SHOWN]:
        label = f"{change['path']}: " if change["path"] else ""
        if "before" in change:
            say(f"  - {label}{one_line(dumps(change['before']).decode(), 200)}", "red")
        if "after" in change:
            say(f"  + {label}{one_line(dumps(change['after']).decode(), 200)}", "green")
