"""In the agent's process: answers its calls from a case's mocks."""

import copy
from collections import deque

from steptrace.event import Step
from steptrace.event.facts import note
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.wording.formats import count
from steptrace_replay.cases.files import parse_cases
from steptrace_replay.cases.mocks import REPLY
from steptrace_replay.cases.patterns import value_text
from steptrace_replay.contract.plan import Job, is_live
from steptrace_replay.recorded.answers import AS_TEXT, Ask, Miss, answer_step

FACTORY = f"{__name__}:CaseSource"
MAX_CALLS = 500
"""A mock's last answer repeats for ever, and so might the agent. ``max_steps`` can raise this."""


class CaseSource:
    def __init__(self, job: Job) -> None:
        given = job["source"]["data"]
        cases = parse_cases(given["text"], given["file"])
        self._case = next(case for case in cases if case.case_id == given["case_id"])
        self._turns = None if is_live(job["plan"]) else deque(self._case.model_turns or ())
        self._limit = max(MAX_CALLS, self._case.max_steps or 0)
        self._calls = 0
        self._approvals = deque(self._case.approvals)

    def take(self, ask: Ask) -> Step | Miss | None:
        if ask.via == "pause":
            return answer_step("observe", self._approvals.popleft()) if self._approvals else None
        self._calls += ask.hook != "observe"
        if self._calls > self._limit:
            return Miss("used_up", f"after {self._limit:,} other calls, and was stopped as a loop")
        answer = self._turn(ask) if ask.hook == "model" else self._mocked(ask)
        return copy.deepcopy(answer)  # The agent may change what it is given.

    def _turn(self, ask: Ask) -> Step | Miss | None:
        if self._turns is None:
            return None
        if not self._turns:
            turns = count(len(self._case.model_turns or ()), "model turn")
            return Miss("used_up", f"once more than the case has answers: {turns} used up")
        answer = self._turns[0].answer(ask.arguments)
        if answer and note(answer, REPLY) and ask.via == "decorator":
            return None  # The function's body runs, and its client gets the reply.
        self._turns.popleft()
        return answer or _unfit(ask, "model_turns")

    def _mocked(self, ask: Ask) -> Step | Miss | None:
        is_tool = ask.hook == "tool"
        key = "mock_tools" if is_tool else "mock_inputs"
        mocks = self._case.mock_tools if is_tool else self._case.mock_inputs
        if (mock := mocks.get(ask.name) or mocks.get("*")) is None:
            return Miss("unrecorded_call", f"which has no entry in {key}") if is_tool else None
        if (answer := mock.answer(ask.arguments)) is None:
            return _unfit(ask, key)
        # A trace keeps a result as the model read it, whatever type the function returned.
        result = answer.get("tool_result")
        if isinstance(result, dict | list) or (ask.via == "framework" and result is not None):
            noted = answer.get("attributes", {}) | {AS_TEXT: as_text(result)}
            answer = answer.copy()
            answer["attributes"] = noted
        return answer


def _unfit(ask: Ask, key: str) -> Miss:
    arguments = value_text(ask.arguments, 200)
    return Miss("unrecorded_call", f"with {arguments}, which fits no $by_args in {key}")
