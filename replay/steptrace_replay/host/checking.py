"""Whether a task can be replayed with a certain agent."""

from steptrace_analysis.contract.task import Task
from steptrace_replay.contract.plan import Plan, is_live, new_job
from steptrace_replay.contract.result import Readiness
from steptrace_replay.host.divergences import new_crash
from steptrace_replay.host.doubts import cut_off
from steptrace_replay.host.readiness import check_replayable
from steptrace_replay.host.replayer import DEFAULT_TIMEOUT_S, Replayer
from steptrace_replay.recorded.conversation import is_transcript

_NOT_REHEARSED = (
    "Without bubblewrap the agent was only imported, so what else it would reach is not known."
)


def check_with_agent(task: Task, plan: Plan, replayer: Replayer) -> Readiness:
    """Under bubblewrap, where it can touch nothing, the agent rehearses against the recording.

    Elsewhere it is only imported. Nothing is stored, and nothing that the plan allows is opened.
    """
    readiness = check_replayable(task, plan) | {"unknown": []}
    if not readiness["replayable"]:
        return readiness
    rehearsal = Plan(volatile=plan.get("volatile", []), on_prompt_change="continue", on_miss="stub")
    job = new_job(replayer.agent, task["task_id"], task["input"], task["steps"], rehearsal)
    job["inspect"] = not replayer.workers.has_full_isolation()
    run = replayer.workers.run(job, replayer.timeout_s or DEFAULT_TIMEOUT_S)
    readiness["unknown"] = [*run.unknown, *[_NOT_REHEARSED] * job["inspect"]]
    obstacle = run.error
    if run.miss and run.miss["type"] == "unmocked_tool":
        named = run.miss["name"] in plan.get("real_tools", ())
        obstacle = None if named else run.miss["message"]
    elif run.miss and run.miss["type"] == "blocked":
        if plan.get("allow_hosts") or plan.get("allow_write"):
            readiness["unknown"].append(f"A check opens nothing. {run.miss['message']}")
        else:
            obstacle = run.miss["message"]
    elif run.miss and readiness["whole"] and not (is_live(plan) or is_transcript(task["steps"])):
        readiness["lacks"].append(f"A replay stops early. {run.miss['message']}")
        readiness["whole"] = False
    elif not job["inspect"] and (crash := new_crash(task, run)) and not cut_off(run):
        readiness["lacks"].append(f"A replay ends early. {crash}")
        readiness["whole"] = False
    if doubt := cut_off(run):
        readiness["lacks"].append(f"In a replay, {doubt}.")
        readiness["whole"] = readiness["whole"] and not run.raised
    if obstacle:
        readiness["lacks"].insert(0, obstacle)
        readiness["replayable"] = readiness["whole"] = False
    return readiness
