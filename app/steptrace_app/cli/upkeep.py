"""``steptrace backup``, ``delete`` and ``rebuild``"""

from pathlib import Path
from typing import Annotated

import typer

from steptrace_analysis.contract.service import Deletion
from steptrace_app.cli.options import AsJson, Db, Url, open_service


def backup(
    path: Annotated[Path, typer.Argument(help="The file to make. It must not exist yet.")],
    db: Db = None,
    url: Url = None,
) -> None:
    """Copy the database, also while it is served. To restore, pass the copy as --db."""
    from steptrace_app.terminal.console import say

    with open_service(db, url) as service:
        service.backup(path)
    say(f"Backed up to {path} ({path.stat().st_size / 2**20:,.1f} MiB).")


def delete(
    task_ids: Annotated[list[str] | None, typer.Argument(help="Task ids or trace ids.")] = None,
    user: Annotated[str | None, typer.Option(help="The tasks with exactly this user id.")] = None,
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="Started before: 90d, a date.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: AsJson = False,
    db: Db = None,
    url: Url = None,
) -> None:
    """Delete the tasks that meet all that is given, with their replays and scores."""
    from steptrace_analysis.wording.formats import count
    from steptrace_app.terminal.console import print_json, say

    with open_service(db, url) as service:
        deleted = service.delete(Deletion(tuple(task_ids or ()), user, before, dry_run))
    if as_json:
        print_json(deleted)
        return
    verb = "Would delete" if dry_run else "Deleted"
    say(f"{verb} {count(deleted['tasks'], 'task')} and {count(deleted['replays'], 'replay')}.")
    for task_id in deleted["task_ids"]:
        say(f"  {task_id}")
    if more := deleted["tasks"] - len(deleted["task_ids"]):
        say(f"  and {more:,} more")


def rebuild(db: Db = None, url: Url = None) -> None:
    """Derive all tasks, prices and findings again from the stored events."""
    from steptrace_analysis.wording.formats import count
    from steptrace_app.terminal.console import say

    with open_service(db, url) as service:
        service.rebuild()
        status = service.status()
    say(f"Rebuilt {count(status['tasks'], 'task')} from {count(status['records'], 'record')}.")
    for problem in status["set_aside"]:
        say(f"Set aside in {problem['source']}: {problem['reason']}", "yellow", stderr=True)
