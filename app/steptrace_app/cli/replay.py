"""``steptrace replay``"""

from typing import Annotated

import typer

from steptrace_app.cli.options import CHECK_FAILED, COULD_NOT_RUN, AsJson, Db, Url, open_service

_EXIT_STATUS = {"identical": 0, "diverged": CHECK_FAILED, "error": COULD_NOT_RUN}


def replay(
    task_id: Annotated[str, typer.Argument(help="A task id or a trace id.")],
    agent: Annotated[
        str,
        typer.Option(metavar="MODULE:FUNCTION", help="Found from here; gets the task's input."),
    ],
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds that the agent may take.")] = 60,
    as_json: AsJson = False,
    db: Db = None,
    url: Url = None,
) -> None:
    """Re-run a recorded task, answering its tool and model calls from the recording."""
    from steptrace_app.terminal.console import print_json
    from steptrace_app.terminal.replay_view import print_replay
    from steptrace_replay import replay_stored

    with open_service(db, url) as service:
        result = replay_stored(service, task_id, agent, timeout_s=timeout)
    if as_json:
        print_json(result)
    else:
        print_replay(result)
    raise typer.Exit(_EXIT_STATUS[result["verdict"]])
