"""``steptrace export``"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from steptrace_analysis.contract.service import Selection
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
    from steptrace_analysis.wording.formats import count
    from steptrace_app.terminal.console import say
    from steptrace_collector.exporting.destinations import (
        STANDARD_OUTPUT,
        format_of,
        open_destination,
    )
    from steptrace_collector.exporting.verification import Counts, take_census, write_counts
    from steptrace_collector.exporting.writer import write_records, write_steps

    selection = Selection(query, since, until)
    file_format = file_format or format_of(path)
    is_whole = selection == Selection() and not flat
    with open_service(db, url) as service:
        before = take_census(service) if is_whole and path != STANDARD_OUTPUT else None
        with open_destination(path, file_format) as output:
            if flat:
                written = write_steps(service, selection, output, file_format)
            else:
                written = write_records(service.export(selection), output, file_format)
        say(f"Exported {count(written, 'row' if flat else 'record')}.", stderr=True)
        if path != STANDARD_OUTPUT and Path(path).is_file() and not Path(path).is_symlink():
            census = before if before and before == take_census(service) else None
            write_counts(path, Counts(1, written, census) if before else None)
            if before and not census:
                note = "Tasks changed meanwhile, so an import will verify the records only."
                say(note, "yellow", stderr=True)
