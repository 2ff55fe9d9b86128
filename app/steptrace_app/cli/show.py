"""``steptrace show`` and ``explain``"""

from typing import Annotated

import typer

from steptrace_analysis.contract.service import STEPS_PER_PAGE
from steptrace_app.cli.options import AsJson, Db, Url, open_service

_MAX_ROWS = 60
_MAX_CHARS = 2000


def show(
    task_id: Annotated[str, typer.Argument(help="A task id or a trace id.")],
    step: Annotated[
        str | None, typer.Option(help="Only this step, in full: its id, or else its number.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every row of a long task, and no value cut.")
    ] = False,
    as_json: AsJson = False,
    db: Db = None,
    url: Url = None,
) -> None:
    """Say what happened to a task, and show its steps and the one that went wrong."""
    from steptrace_app.terminal.console import print_json
    from steptrace_app.terminal.task_view import find_step, one_step_view, print_lines, task_view

    with open_service(db, url) as service:
        if as_json:
            if step is not None:
                print_json(find_step(service, service.get_outline(task_id), step)[0])
            else:
                print_json(service.get_task(task_id, limit=None if everything else STEPS_PER_PAGE))
            return
        if step is not None:
            lines = one_step_view(service, task_id, step, max_chars=None)
        elif everything:
            lines = task_view(service, task_id, max_rows=None, max_chars=None)
        else:
            lines = task_view(service, task_id, max_rows=_MAX_ROWS, max_chars=_MAX_CHARS)
        print_lines(lines)


def explain(
    task_id: Annotated[str, typer.Argument(help="A task id or a trace id.")],
    as_json: AsJson = False,
    db: Db = None,
    url: Url = None,
) -> None:
    """Name up to three suspects for why a task failed, with their evidence."""
    from steptrace_app.terminal.console import print_json
    from steptrace_app.terminal.explain_view import explain_view
    from steptrace_app.terminal.task_view import print_lines

    with open_service(db, url) as service:
        if as_json:
            print_json(service.explain(task_id))
        else:
            print_lines(explain_view(service, task_id))
