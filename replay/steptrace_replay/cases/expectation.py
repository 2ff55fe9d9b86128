"""One thing that a case expects of a run."""

from collections.abc import Callable
from dataclasses import dataclass

from steptrace.yamlfile import Node
from steptrace_analysis.contract.task import Task

Test = Callable[[Task], str | None]
"""Says what happened instead, or ``None`` if the expectation is met."""


@dataclass(frozen=True)
class Expectation:
    key: str
    line: int
    wanted: str
    test: Test
    holds_throughout: bool = False
    """Once broken it stays broken, so it can be judged on a run that was stopped."""
    looks_for: str | None = None
    """A text to find in the response. Only the agent's process sees that before redaction."""
    limits_tool: str | None = None
    """A tool that meets it by not being called, as a misspelt one always does."""

    @classmethod
    def at(
        cls, node: Node, wanted: str, test: Test, *, holds_throughout: bool = False
    ) -> "Expectation":
        return cls(node.key, node.line, wanted, test, holds_throughout)
