"""A replay's result, for people."""

from collections.abc import Sequence

from steptrace_app.terminal.console import say
from steptrace_app.terminal.replay_tables import print_isolation, print_spent
from steptrace_replay.contract.result import Divergence, Readiness, ReplayResult
from steptrace_replay.recorded.wording import sides

_SHOWN = 5
_STYLES = {"identical": "bold green", "diverged": "bold yellow"}


def print_readiness(readiness: Readiness) -> None:
    if not readiness["replayable"]:
        say("The task cannot be replayed.", "bold red")
    elif not readiness["whole"]:
        say("Only part of the task can be replayed.", "bold yellow")
    elif readiness["unknown"]:
        say("The recording is complete, but not everything could be checked.", "bold yellow")
    else:
        say("The task can be replayed.", "bold green")
    for text in (*readiness["lacks"], *readiness["unknown"]):
        say(text)


def print_replay(result: ReplayResult, already_said: Sequence[str] = ()) -> None:
    for note in result["notes"]:
        if note not in already_said:
            say(note, "yellow", stderr=True)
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
    print_spent(result["spent_usd"])
    print_isolation([result["isolation"]])
    if result["replay_task_id"]:
        say(f"\nStored as {result['replay_task_id']}", "dim")


def _print_divergence(divergence: Divergence) -> None:
    step = f"Step {divergence['step_number']}: " if divergence["step_number"] else ""
    say(f"\n{step}{divergence['message']}")
    for change in divergence["changes"][:_SHOWN]:
        label = f"{change['path']}: " if change["path"] else ""
        was, now = sides(change, 200)
        if "before" in change:
            say(f"  - {label}{was}", "red")
        if "after" in change:
            say(f"  + {label}{now}", "green")
