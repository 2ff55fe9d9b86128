"""The step event: its fields, and the facts that can be read from it."""

from steptrace.event.step import Kind, Step

__all__ = ["Kind", "Step"]
