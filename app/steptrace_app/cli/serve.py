"""``steptrace serve``"""

import re
from typing import Annotated

import typer

from steptrace_analysis.errors import BadInputError
from steptrace_app.cli.options import Db, database
from steptrace_app.startup import loading

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="For HTTP; 0 takes any free port.")]


def serve(
    db: Db = None,
    host: Host = "127.0.0.1",
    port: Port = 4318,
    grpc_port: Annotated[
        int, typer.Option(min=0, max=65535, help="For OTLP/gRPC; 0 turns it off.")
    ] = 4317,
    agent: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=MODULE:FUNCTION", help="An agent that the dashboard may replay with."
        ),
    ] = None,
    open_to_all: Annotated[
        bool, typer.Option("--open", help="Allow a --host other than loopback without tokens.")
    ] = False,
) -> None:
    """Run the collector, the API and the dashboard."""
    agents = dict(map(_named_agent, agent or ()))

    with loading():
        from steptrace_app import server
        from steptrace_app.config import load_settings
        from steptrace_app.terminal.console import say
        from steptrace_store.locations import parse_location

    options = server.ServerOptions(database(db), host, port, grpc_port, agents, open=open_to_all)
    shown = parse_location(options.db)  # Without its password.
    server.serve(options, load_settings(options.db), lambda url: say(f"Serving {shown} at {url}"))


def _named_agent(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"(?:([^=]+)=)?([\w.]+:[\w.]+)", text)
    if not match:
        raise BadInputError(
            f"--agent {text!r} is not NAME=module:function, as in v2=shop.agent:run"
        )
    return match[1] or match[2], match[2]
