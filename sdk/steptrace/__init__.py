"""Record what an LLM agent did, and why."""

from steptrace.decorators import model, observe, tool
from steptrace.options import configure
from steptrace.runtime import flush, lost
from steptrace.tasks import StepScope, TaskScope, headers, record, step, task

__all__ = [
    "StepScope",
    "TaskScope",
    "configure",
    "flush",
    "headers",
    "lost",
    "model",
    "observe",
    "record",
    "step",
    "task",
    "tool",
]
