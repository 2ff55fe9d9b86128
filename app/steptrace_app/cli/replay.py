"""``steptrace replay``"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.service import Selection
from steptrace_app.cli.options import AllowWrite, AsJson, Db, Python, Since, Until, Url


def _many(metavar: str, help: str, *names: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(*names, metavar=metavar, help=help)
    return option


Texts = list[str] | None


def replay(
    task_id: Annotated[str | None, typer.Argument(help="A task id or a trace id.")] = None,
    agent: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="Or its name in steptrace.toml."),
    ] = None,
    python: Python = None,
    query: Annotated[
        str | None, typer.Option("--query", "-q", help="Replay every task that this search finds.")
    ] = None,
    conversation: Annotated[
        str | None, typer.Option(metavar="ID", help="Replay each turn of this conversation.")
    ] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many of them.")] = None,
    file: Annotated[Path | None, typer.Option(help="Replay a saved recording instead.")] = None,
    save: Annotated[Path | None, typer.Option(help="Write the task to this file.")] = None,
    check: Annotated[
        bool,
        typer.Option("--check", help="Only say whether it can be replayed, with --agent if given."),
    ] = False,
    model: Annotated[
        Literal["recorded", "live"],
        typer.Option(help="live calls the real model, and costs money."),
    ] = "recorded",
    from_step: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Recorded up to step N, live after it.")
    ] = None,
    repeat: Annotated[int, typer.Option(min=1, help="Run this many times.")] = 1,
    results: Annotated[
        Texts, _many("STEP=VALUE", "Replace a step's result: JSON, text or @FILE.", "--set")
    ] = None,
    fail: Annotated[
        Texts, _many("TOOL|STEP=FAULT", "Inject timeout, error:CODE, empty, malformed or lost.")
    ] = None,
    sweep: Annotated[bool, typer.Option("--sweep", help="Try each fault at each call.")] = False,
    on_miss: Annotated[
        Literal["stop", "error", "stub"], typer.Option(help="What an unrecorded tool call gets.")
    ] = "stop",
    stub: Annotated[
        Texts, _many("TOOL=VALUE", "The result of this tool's unrecorded calls.")
    ] = None,
    real: Annotated[Texts, _many("TOOL", "Run this tool's unrecorded calls for real.")] = None,
    volatile: Annotated[Texts, _many("[TOOL.]ARGUMENT", "Ignore it when matching.")] = None,
    on_prompt_change: Annotated[
        Literal["stop", "continue"], typer.Option(help="Whether to go on with recorded answers.")
    ] = "stop",
    clock: Annotated[
        Literal["recorded", "real"],
        typer.Option(help="The time at which the agent's clock starts."),
    ] = "recorded",
    allow_host: Annotated[Texts, _many("HOST[:PORT]", "Let the agent connect there.")] = None,
    allow_write: AllowWrite = None,
    policy: Annotated[Path | None, typer.Option(help="Enforce this policy file.")] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Runs at a time. Default: the cores, up to 8.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(min=0.1, help="Seconds for a run. Default: 60, or 600 if live.")
    ] = None,
    as_json: AsJson = False,
    db: Db = None,
    url: Url = None,
) -> None:
    """Re-run recorded tasks, answering their tool and model calls from the recording."""
    from steptrace_app.cli.replay_runs import Request, run
    from steptrace_replay.contract.plan import Plan
    from steptrace_replay.host.options import parse_aimed_fault, parse_replacement, parse_stub

    many = any(given is not None for given in (query, conversation, since, until))
    if (task_id is not None) + (file is not None) + many != 1:
        raise BadInputError("say what to replay, in one way: a task id, --file or --query")
    if many and (save or check or sweep or results):
        raise BadInputError("--save, --check, --sweep and --set are for one task, not for --query")
    if not (agent or save or check):
        raise BadInputError("name the agent to run, as in --agent shop.agent:handle")
    if sweep and repeat > 1:
        raise BadInputError("pass either --sweep or --repeat, not both")
    plan = Plan(
        model=model,
        results=[parse_replacement(text) for text in results or ()],
        faults=[parse_aimed_fault(text) for text in fail or ()],
        on_miss=on_miss,
        stubs=dict(parse_stub(text) for text in stub or ()),
        real_tools=real or [],
        volatile=volatile or [],
        on_prompt_change=on_prompt_change,
        allow_hosts=allow_host or [],
        allow_write=allow_write or [],
    )
    if clock == "real":
        plan["clock"] = clock
    if from_step is not None:
        plan["from_step"] = from_step
    if policy:
        plan["policy"] = str(policy.absolute())
    request = Request(
        subject=task_id if task_id is not None else file or Selection(query or "", since, until),
        conversation=conversation,
        agent=agent,
        python=python,
        check=check or agent is None,
        plan=plan,
        save=save,
        limit=limit,
        repeat=repeat,
        sweep=sweep,
        jobs=jobs,
        timeout_s=timeout,
        as_json=as_json,
    )
    raise typer.Exit(run(request, db, url))
