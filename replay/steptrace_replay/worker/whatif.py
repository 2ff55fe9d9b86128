"""A plan's departures from a source of answers: replaced results, faults, and misses."""

from collections import Counter
from dataclasses import replace
from typing import cast

from steptrace import options
from steptrace.event import Step
from steptrace_analysis.jsontext import dumps
from steptrace_analysis.wording.formats import one_line
from steptrace_replay.contract.plan import Fault, Job
from steptrace_replay.recorded.answers import Ask, Miss, Source, answer_step
from steptrace_replay.recorded.faults import fault_label, fault_step
from steptrace_replay.recorded.steps import find_step

MOST_REPEATS = 25
"""Made-up answers never run out, so an agent that retries for ever has to be stopped."""
MISS_CODE = "REPLAY_MISS"


class WhatIf:
    def __init__(self, job: Job, source: Source) -> None:
        self._plan, self._source = job["plan"], source
        steps = job["steps"]
        self._results = {
            find_step(steps, result["step"])["step_id"]: result["value"]
            for result in self._plan.get("results", ())
        }
        self._faults = [
            (fault, find_step(steps, fault["step"])["step_id"] if "step" in fault else None)
            for fault in self._plan.get("faults", ())
        ]
        # The agent handles the exceptions that its tools are known to raise.
        self._raised = [
            s for s in steps if "tool_name" in s and {"error_type", "error_code"} <= s.keys()
        ]
        self._hits: Counter[int] = Counter()
        self._struck: dict[tuple[str, str], tuple[int, Step | None]] = {}
        """For each call that a fault has hit: the fault, and the answer that it kept back."""
        self._keys: dict[str | None, tuple[str, str]] = {}
        self._made_up: Counter[tuple[str, str]] = Counter()

    def take(self, ask: Ask) -> Step | Miss | None:
        ask.after_what_if = bool(self._made_up)
        key = ask.name, ask.args_hash
        _, kept = self._struck.get(key, (None, None))
        found = kept if kept and ask.hook == "model" else self._source.take(ask)
        if isinstance(found, Miss) and found.type == "used_up" and found.nearest:
            # A retry with a volatile argument has another hash.
            key = self._keys.get(found.nearest.get("step_id"), key)
        struck_by, kept = self._struck.get(key, (None, None))
        if isinstance(found, Miss) and kept:
            found = kept
        normal = None if isinstance(found, Miss) else found
        recorded = (
            found.nearest if isinstance(found, Miss) and found.type == "no_answer" else normal
        )
        step_id = recorded.get("step_id") if recorded else None
        for index, (fault, target) in enumerate(self._faults):
            aimed = fault.get("tool") == ask.name and ask.hook == "tool"
            aimed = aimed or index == struck_by or (target is not None and target == step_id)
            if aimed and self._hits[index] < _times(fault):
                self._hits[index] += 1
                self._struck[key] = index, normal
                self._keys[step_id] = key
                answer = fault_step(self._as_raised(fault, ask.name), normal, ask.hook)
                told = Miss("what_if", f"and got the fault {fault_label(fault)}", recorded)
                return self._made(ask, answer, told)
        self._struck.pop(key, None)
        if step_id in self._results:
            value = self._results[step_id]
            shown = dumps(options.current().privacy.redactor.value(value)).decode()
            reason = f"and got {one_line(shown, 60)} as its result"
            return self._made(ask, answer_step(ask.hook, value), Miss("what_if", reason, recorded))
        if ask.hook == "tool" and not isinstance(found, dict):
            return self._missed(ask, found or Miss("unrecorded_call", "which has no answer"))
        return found

    def _as_raised(self, fault: Fault, tool: str) -> Fault:
        if fault["type"] != "error" or not self._raised:
            return fault
        like = next((step for step in self._raised if step["tool_name"] == tool), self._raised[0])
        return Fault(type="error", error_type=like["error_type"]) | fault

    def _missed(self, ask: Ask, miss: Miss) -> Step | Miss | None:
        stubs, on_miss = self._plan.get("stubs", {}), self._plan.get("on_miss", "stop")
        answer: Step | None
        if ask.name in self._plan.get("real_tools", ()):
            answer, how = None, "it ran for real"
        elif ask.name in stubs or on_miss == "stub":
            answer, how = answer_step("tool", stubs.get(ask.name)), "it got a stub"
        elif on_miss == "error":
            error = {"code": MISS_CODE, "message": f"{ask.name} has no answer for this call"}
            answer, how = answer_step("tool", {"error": error}), "it got an error result"
        else:
            return miss
        return self._made(ask, answer, replace(miss, reason=f"{miss.reason}; {how}"))

    def _made(self, ask: Ask, answer: Step | None, remark: Miss) -> Step | Miss | None:
        key = ask.name, ask.args_hash
        if remark.type == "what_if" and remark.nearest:
            key = ask.name, remark.nearest.get("step_id", ask.args_hash)
        self._made_up[key] += 1
        if self._made_up[key] > MOST_REPEATS:
            reason = f"more than {MOST_REPEATS} times with the same arguments"
            return Miss("retry_limit", reason, remark.nearest)
        if self._made_up[key] == 1:
            ask.remarks.append(remark)
        if answer is not None and remark.nearest and remark.type in ("what_if", "no_answer"):
            kept = {k: v for k, v in remark.nearest.items() if k in ("step_id", "side_effect")}
            if "side_effect" in remark.nearest.get("derived", ()):
                kept["derived"] = [*answer.get("derived", ()), "side_effect"]
            return cast(Step, answer | kept)
        return answer


def _times(fault: Fault) -> float:
    return fault.get("times", 1 if fault["type"] == "lost" else float("inf"))
