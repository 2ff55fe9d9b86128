"""Runs the real SDK, and keeps its events as they would be after crossing the wire."""

import json
from contextlib import contextmanager

from steptrace.delivery.encoding import encode
from steptrace.recording import runtime
from steptrace_analysis.tasks.build import build_task


class Recorder(runtime.Runtime):
    def __init__(self):
        super().__init__()
        self.events = []

    def emit(self, event):
        self.events.append(json.loads(encode(event)))

    def task(self, task_id=None):
        task_id = task_id or self.events[0]["task_id"]
        return build_task(task_id, [e for e in self.events if e["task_id"] == task_id])

    def steps(self, kind, task_id=None):
        return [step for step in self.task(task_id)["steps"] if step["kind"] == kind]


@contextmanager
def recording():
    recorder = Recorder()
    with runtime.use(recorder):
        yield recorder
