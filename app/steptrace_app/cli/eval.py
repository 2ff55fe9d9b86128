"""``steptrace eval``"""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from steptrace_analysis.contract.errors import BadInputError
from steptrace_app.cli.options import CHECK_FAILED, COULD_NOT_RUN, AllowWrite, Python, open_service


def evaluate(
    paths: Annotated[list[Path], typer.Argument(help="Case files, or folders of them.")],
    agent: Annotated[
        str,
        typer.Option(metavar="MODULE:FUNCTION", help="Or its name in steptrace.toml."),
    ],
    python: Python = None,
    repeat: Annotated[
        int, typer.Option("--repeat", min=1, max=1000, help="Trials of each case.")
    ] = 1,
    model: Annotated[
        Literal["recorded", "live"], typer.Option(help="live ignores the cases' model turns.")
    ] = "recorded",
    policy: Annotated[Path | None, typer.Option(help="Enforce this in every case.")] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="A host that the agent may reach.")
    ] = None,
    allow_write: AllowWrite = None,
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds that a trial may take.")] = 60,
    jobs: Annotated[int, typer.Option(min=1, max=64, help="Trials to run side by side.")] = 1,
    baseline: Annotated[
        Path | None, typer.Option(help="A saved report. Only doing worse than it is a failure.")
    ] = None,
    save_to: Annotated[
        Path | None, typer.Option("--save", help="Write the report as JSON.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(help="Write the report as JUnit XML.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    version: Annotated[
        str | None, typer.Option(help="The label on the Evals page. Default: the agent's own.")
    ] = None,
    db: Annotated[str | None, typer.Option(metavar="PATH", help="Store the results here.")] = None,
    url: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Send the results to this server.")
    ] = None,
) -> None:
    """Run regression cases against an agent. It needs no server."""
    from steptrace.yamlfile import FileError
    from steptrace_analysis.jsontext import dumps
    from steptrace_analysis.settings.loading import load_settings
    from steptrace_app.terminal.console import print_json
    from steptrace_app.terminal.eval_view import print_case, print_summary
    from steptrace_replay.cases.files import load_suite
    from steptrace_replay.cases.junit import junit_xml
    from steptrace_replay.cases.report import read_baseline, summarise
    from steptrace_replay.cases.runner import Options, Runner
    from steptrace_replay.cases.sending import Outbox

    before = read_baseline(baseline) if baseline else None
    options = Options(
        agent=agent,
        trials=repeat,
        live=model == "live",
        policy=policy,
        allow_hosts=allow_host or (),
        allow_write=allow_write or (),
        timeout_s=timeout,
        jobs=jobs,
        python=python,
        settings=load_settings(db),
    )
    outbox = Outbox(version, agent)
    results = []
    with ExitStack() as stack:
        try:
            suite = load_suite(paths)
            runner = stack.enter_context(Runner(options, outbox.add if db or url else None))
            for result in runner.run(suite):
                results.append(result)
                if not as_json:
                    print_case(result)
        except FileError as error:
            raise BadInputError(str(error)) from None
    report = summarise(agent, results, before)
    # The results are written and shown first, so that a server that is down loses none.
    if save_to:
        save(save_to, dumps(report) + b"\n")
    if junit:
        save(junit, junit_xml(report))
    (print_json if as_json else print_summary)(report)
    if db or url:
        with open_service(db, url, create=True) as service:
            outbox.send(service)
    regressed = report["baseline"]["regressions"] if report["baseline"] else report["failed"]
    raise typer.Exit(COULD_NOT_RUN if report["errors"] else CHECK_FAILED if regressed else 0)


def save(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise BadInputError(f"could not write {path}: {error.strerror}") from None
