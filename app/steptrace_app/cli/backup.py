"""``steptrace backup``"""

from pathlib import Path
from typing import Annotated

import typer

from steptrace_app.cli.options import Db, Url, open_service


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
