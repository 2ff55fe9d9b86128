"""Task lists and figures, for people."""

from typing import get_args

from rich import box
from rich.table import Table

from steptrace_analysis.contract.periods import Period
from steptrace_analysis.contract.service import Figures, Stats
from steptrace_analysis.contract.task import TaskSummary
from steptrace_analysis.wording import formats
from steptrace_analysis.wording.sheets import on_judges
from steptrace_app.terminal.console import OUTCOME_STYLES, console, plain, say


def print_tasks(tasks: list[TaskSummary], timezone: str) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("Task", overflow="fold")
    table.add_column(f"Started ({timezone})")
    table.add_column("Outcome")
    table.add_column("Success")
    table.add_column("Steps", justify="right")
    table.add_column("Cost", justify="right")
    table.add_column("About", overflow="ellipsis", no_wrap=True, max_width=48, ratio=1)
    for task in tasks:
        about = ", ".join(task["finding_types"]) or task["error_code"] or task["title"]
        table.add_row(
            plain(task["task_id"]),
            formats.local_time(task["started_at"], timezone) if task["timed"] else formats.UNKNOWN,
            plain(task["outcome"], OUTCOME_STYLES[task["outcome"]]),
            {True: "yes", False: "no", None: formats.UNKNOWN}[task["success"]],
            formats.number(task["step_count"]),
            formats.money(task["cost_usd"]),
            plain(about or task["goal"] or ""),
        )
    console().print(table)


def print_stats(stats: Stats, group_by: str | None) -> None:
    if not stats["tasks"]:
        say("No tasks match.")
        return
    grid = Table.grid(padding=(0, 2))
    grid.add_column()
    grid.add_column(justify="right", style="bold")
    grid.add_column(style="dim")
    for row in _headlines(stats):
        grid.add_row(*row)
    console().print(grid)
    if group_by:
        say("")
        console().print(_groups(stats, group_by))


def _headlines(stats: Figures) -> list[tuple[str, str, str]]:
    number, count = formats.number, formats.count
    unrated = stats["tasks"] - stats["rated"]
    return [
        ("Tasks", number(stats["tasks"]), _if(unrated, f"{unrated:,} with success not known")),
        (
            "Success rate",
            formats.percent(stats["success_rate"]),
            f"{stats['succeeded']:,} of {stats['rated']:,}: {stats['successes_judged']:,} judged, "
            f"{stats['successes_declared']:,} declared, {stats['successes_inferred']:,} inferred; "
            f"{stats['successes_with_findings']:,} with findings"
            + _if(stats["rated_by_judge"], f"; {on_judges(stats['rated_by_judge'])}"),
        ),
        ("Mean steps", number(stats["mean_steps"], 1), count(stats["steps"], "step")),
        (
            "Tool failure rate",
            formats.percent(stats["tool_failure_rate"]),
            f"{stats['tool_failures']:,} of {count(stats['tool_calls'], 'call')}",
        ),
        (
            "Model calls",
            number(stats["model_calls"]),
            _if(stats["calls_without_usage"], f"{stats['calls_without_usage']:,} without usage"),
        ),
        (
            "Input tokens",
            number(stats["input_tokens"]),
            _if(stats["cached_input_tokens"], f"{number(stats['cached_input_tokens'])} cached"),
        ),
        ("Output tokens", number(stats["output_tokens"]), ""),
        (
            "Cost",
            formats.money(stats["cost_usd"]),
            _if(stats["unpriced_calls"], f"{count(stats['unpriced_calls'], 'call')} unpriced"),
        ),
    ]


def _groups(stats: Stats, group_by: str) -> Table:
    is_period = group_by in get_args(Period)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(
        f"{group_by} ({stats['timezone']})" if is_period else group_by, overflow="fold"
    )
    for title in ("Tasks", "Success rate", "Mean steps", "Tool failures", "Cost", "Unpriced"):
        table.add_column(title, justify="right")
    for group in stats.get("groups", ()):
        table.add_row(
            plain("(none)" if group["key"] is None else group["key"]),
            formats.number(group["tasks"]),
            formats.percent(group["success_rate"]),
            formats.number(group["mean_steps"], 1),
            formats.percent(group["tool_failure_rate"]),
            formats.money(group["cost_usd"]),
            formats.number(group["unpriced_calls"]),
        )
    return table


def _if(condition: object, text: str) -> str:
    return text if condition else ""
