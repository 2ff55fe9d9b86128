"""A backtest's result, for people."""

from urllib.parse import urlencode

from rich import box
from rich.table import Table

from steptrace_analysis.backtest.report import Backtest, describe, saving
from steptrace_analysis.wording.formats import count, money, number
from steptrace_app.terminal.console import console, plain, say


def print_backtest(result: Backtest, server_url: str | None) -> None:
    if not result["tasks"]:
        say("No tasks match.")
        return
    say(f"Policy {result['policy_version']} on {count(result['tasks'], 'task')}", "bold")
    say(f"Stopped {result['stopped']:,}, of which {result['stopped_successes']:,} had succeeded.")
    if result["stopped"]:
        say(f"After the stop came {saving(result)}.")
    say(f"{result['waited']:,} would have waited for a person.\n")
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("Rule", overflow="fold")
    for title in (
        "Stopped",
        "Successes",
        "Alone",
        "Waited",
        "Unjudged",
        "Calls after",
        "Cost after",
    ):
        table.add_column(title, justify="right")
    for rule in result["rules"]:
        calls = rule["tool_calls_after_stop"] + rule["model_calls_after_stop"]
        tasks = (rule["stopped"], rule["stopped_successes"], rule["stopped_alone"], rule["waited"])
        table.add_row(
            plain(rule["rule"]),
            *map(number, (*tasks, rule["unjudged"], calls)),
            money(rule["cost_after_stop_usd"]) if rule["stopped"] else "",
        )
    console().print(table)
    say("Alone: the tasks that a rule would have stopped, had it been the only one.", "dim")
    for rule in result["rules"]:
        if rule["examples"]:
            say("")
            say(rule["rule"], "bold")
        for example in rule["examples"]:
            place = example["task_id"]
            if server_url:
                place = f"{server_url}/task?{urlencode({'id': place, 'step': example['step_id']})}"
            say(f"  {place}  {describe(example)}")
    say("")
    for note in result["notes"]:
        say(note, "dim")
