"""A judge's run, and its dry run, in the terminal."""

from steptrace_analysis.wording.formats import count, money, number, one_line
from steptrace_analysis.wording.sheets import spend
from steptrace_app.judges.judge import Attempt, Fault, Verdict
from steptrace_app.judges.running import Forecast, Run
from steptrace_app.terminal.console import say

_NOTHING = "No ended task here is waiting for this judge; --again includes those it has judged."


def print_error(task_id: str, attempt: Attempt) -> None:
    if isinstance(attempt.result, Fault):
        say(f"error   {task_id}  {attempt.result.message}", "yellow", stderr=True)


def print_one(task_id: str, attempt: Attempt) -> None:
    match attempt.result:
        case Verdict(passed=True):
            say(f"pass    {task_id}", "green")
        case Verdict(reason=reason, cause=cause):
            why = one_line(": ".join(filter(None, (cause, reason))), 200)
            say(f"fail    {task_id}  {why}".rstrip(), "red")
        case None:
            say(f"unsure  {task_id}")
        case _:
            print_error(task_id, attempt)


def print_run(run: Run) -> None:
    if run["passed"] or run["failed"] or run["unsure"] or run["errors"]:
        say(
            f"{run['judge']}: {run['passed']:,} passed, {run['failed']:,} failed, "
            f"{run['unsure']:,} unsure, {count(run['errors'], 'error')}. "
            f"Cost: {spend(run['cost_usd'], run['calls_without_usage'])}."
        )
    elif not (run["left"] or run["without_content"]):
        say(_NOTHING)
    _print_skipped(run["without_content"])
    left = f"with {count(run['left'], 'task')} left"
    if run["stopped"] == "cap":
        cap = money(run["max_cost_usd"])
        say(f"Stopped {left}, to stay within {cap}. Run it again, or raise --max-cost.", "yellow")
    elif run["stopped"]:
        say(f"Stopped {left}, since the model does not answer. Run it again to go on.", "yellow")


def print_forecast(forecast: Forecast) -> None:
    cost, cap, tokens = forecast["cost_usd"], forecast["max_cost_usd"], forecast["input_tokens"]
    if forecast["tasks"]:
        say(
            f"{forecast['judge']} would judge {count(forecast['tasks'], 'task')}. Nothing was sent."
        )
        if tokens is None:
            say("A function's cost is not known before it runs.")
        elif cost is None:
            say(f"About {number(tokens)} input tokens. Add the model to [[prices]] to run it.")
        else:
            stops = ", so a run would stop early" if cost > cap else ""
            say(f"About {number(tokens)} input tokens and {money(cost)}.")
            say(f"The cap is {money(cap)}{stops}.")
    elif not forecast["without_content"]:
        say(_NOTHING)
    if forecast["shortened"]:
        say(f"{count(forecast['shortened'], 'run')} would be shortened to fit context_tokens.")
    _print_skipped(forecast["without_content"])


def _print_skipped(tasks: int) -> None:
    if tasks:
        say(f"Left out {count(tasks, 'task')} with no recorded content.")
