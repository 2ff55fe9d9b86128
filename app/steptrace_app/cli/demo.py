"""``steptrace demo``"""

from typing import Annotated

import typer

from steptrace_app.cli.serve import Port


def demo(
    port: Port = 4318,
    tasks: Annotated[int, typer.Option(min=1, max=100_000, help="How many to simulate.")] = 3000,
) -> None:
    """Serve four weeks of simulated traffic from a refund agent, in a temporary database."""
    from steptrace_app.showcase import run_demo

    run_demo(port, tasks)
