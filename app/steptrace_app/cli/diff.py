"""``steptrace diff``"""

from typing import Annotated

import typer

from steptrace_app.cli.options import CHECK_FAILED, Db, Url, open_service

_MAX_ROWS = 60


def diff(
    a: Annotated[str, typer.Argument(help="A task id or a trace id, such as a failure's.")],
    b: Annotated[str, typer.Argument(help="Another, such as its replay's.")],
    everything: Annotated[
        bool, typer.Option("--all", help="Every row, with more of its changes.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the comparison as JSON.")] = False,
    db: Db = None,
    url: Url = None,
) -> None:
    """Align two tasks by step. The exit status is 1 when they diverge."""
    from steptrace_analysis.comparing.compare import compare_tasks
    from steptrace_app.terminal.console import print_json
    from steptrace_app.terminal.diff_view import diff_view
    from steptrace_app.terminal.task_view import print_lines

    with open_service(db, url) as service:
        comparison = compare_tasks(service.get_task(a), service.get_task(b))
    if as_json:
        print_json(comparison)
    else:
        print_lines(diff_view(comparison, max_rows=None if everything else _MAX_ROWS))
    if comparison["diverged"]:
        raise typer.Exit(CHECK_FAILED)
