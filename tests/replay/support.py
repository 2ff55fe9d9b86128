"""Record a function with the real SDK, and replay one in this process, which is quick."""

from contextlib import suppress

from steptrace import runtime
from steptrace_analysis.build import build_task
from steptrace_replay.api import events_to_store
from steptrace_replay.process import Run
from steptrace_replay.session import Job, Session, finish
from steptrace_replay.verdict import judge
from tests.sdk.recorder import recording


class Stopped(BaseException):
    pass


def record(agent, given="hello"):
    with recording() as recorder, suppress(Exception):
        finish(agent(given))
    return recorder.task()


def replay_here(task, agent):
    job = Job(
        agent="",
        task_id=task["task_id"],
        replay_task_id="R",
        input=task["input"],
        steps=task["steps"],
    )
    run = Run()

    def emit(event):
        if not run.miss:
            run.events.append(event)

    def stop(miss):
        run.miss = run.miss or miss
        raise Stopped

    session = Session(job, emit, stop)
    with runtime.use(session):
        run.raised = session.run(agent)
    return judge(task, build_task("R", events_to_store(job, run)), run, "")
