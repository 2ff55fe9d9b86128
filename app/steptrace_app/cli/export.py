"""``steptrace export``"""

from typing import Annotated, Literal

import typer

from steptrace_analysis.service import Selection
from steptrace_app.cli.options import Db, Query, Since, Until, Url, open_service


def export(
    path: Annotated[
        str,
        typer.Argument(
            metavar="[FILE]", help="A .jsonl, .jsonl.gz or .parquet file. Default: print."
        ),
    ] = "-",
    query: Query = "",
    since: Since = None,
    until: Until = None,
    file_format: Annotated[
        Literal["jsonl", "parquet"] | None,
        typer.Option("--format", help="Default: by the file's name."),
    ] = None,
    flat: Annotated[
        bool, typer.Option("--flat", help="One merged and priced step on each row, for analysis.")
    ] = False,
    db: Db = None,
    url: Url = None,
) -> None:
    """Write tasks to a file that imports back to the same tasks."""
    from steptrace_analysis.formats import count
    from steptrace_app.terminal.console import say
    from steptrace_collector.files.destinations import format_of, open_destination
    from steptrace_collector.files.writer import write_records, write_steps

    selection = Selection(query, since, until)
    file_format = file_format or format_of(path)
    with open_service(db, url) as service, open_destination(path, file_format) as output:
        if flat:
            written = count(write_steps(service, selection, output, file_format), "row")
        else:
            written = count(write_records(service.export(selection), output, file_format), "record")
    say(f"Exported {written}.", stderr=True)
