"""``steptrace delete``"""

from typing import Annotated

import typer

from steptrace_analysis.service import Deletion
from steptrace_app.cli.options import AsJson, Db, Url, open_service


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
    from steptrace_analysis.formats import count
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
