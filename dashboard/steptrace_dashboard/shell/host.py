"""What the process that serves the dashboard hands to it."""

from collections.abc import Mapping
from dataclasses import dataclass

from steptrace_analysis.contract.service import Service
from steptrace_analysis.settings.schema import Settings

SCOPES_HEADER = "x-steptrace-scopes"
"""The server's guard sets it on every request, over whatever the browser sent."""


@dataclass(frozen=True)
class Host:
    service: Service
    settings: Settings
    url: str
    """Where senders reach this server, for the set-up instructions."""
    simulated: bool = False
    """The data is the demo's, and every page says so."""

    @property
    def agents(self) -> Mapping[str, str]:
        """``module:function`` by name. The Replay button runs these and nothing else."""
        return {name: agent.function or name for name, agent in self.settings.agents.items()}
