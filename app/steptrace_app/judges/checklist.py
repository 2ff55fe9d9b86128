"""A judge that puts a checklist to a model."""

from dataclasses import dataclass
from typing import Any, cast

from steptrace.event import Step
from steptrace.times import now_iso
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.records import Decoded, Record
from steptrace_analysis.contract.task import Task
from steptrace_analysis.settings.judges import JudgeSettings
from steptrace_analysis.settings.schema import Settings
from steptrace_analysis.tasks.pricing import list_cost
from steptrace_app.judges import prompt
from steptrace_app.judges.endpoint import Endpoint
from steptrace_app.judges.judge import Attempt, Estimate, Fault, Question
from steptrace_app.judges.transcript import Transcript, estimate_tokens, has_content, transcript
from steptrace_collector.privacy.records import Protection

_TEMPLATE_TOKENS = 64
"""For what a server's chat template puts around the messages."""
_USUAL_ANSWER_TOKENS = 100
_LEAST_RUN_TOKENS = 300
_MOST_BYTES_A_TOKEN = 4


class ChecklistJudge:
    def __init__(self, own: JudgeSettings, settings: Settings) -> None:
        if settings.privacy.content == "none":
            raise BadInputError('privacy.content is "none", so a model has nothing to read')
        self._own, self._prices = own, settings.prices
        self._endpoint = Endpoint(own)
        # Stored tasks may be older than today's rules, and are now leaving for a third party.
        redact = list(dict.fromkeys([*settings.privacy.redact, *own.redact]))
        privacy = settings.privacy.model_copy(update={"credentials": True, "redact": redact})
        self._protection = Protection(settings.model_copy(update={"privacy": privacy}))
        fixed = estimate_tokens(self._text("")) + _TEMPLATE_TOKENS + own.answer_tokens
        self._room = own.context_tokens - fixed
        if self._room < _LEAST_RUN_TOKENS:
            raise BadInputError(
                f"context_tokens is {own.context_tokens}, and the checklist and the answer take "
                f"about {fixed}; raise it, or shorten the checklist"
            )

    def check_ready(self) -> None:
        self._endpoint.key()
        if self._cost(input_tokens=1) is None:
            raise BadInputError(
                f"no price is known for {self._own.model!r}, so the spending cap cannot be kept; "
                "add it under [[prices]], with input = 0 and output = 0 if it is free"
            )

    def prepare(self, task: Task) -> Question | None:
        if not has_content(task["steps"]):
            return None
        # Redaction comes before shortening, which could cut a secret so that no rule knows it.
        records = [Record("step", task["task_id"], "", dict(step)) for step in task["steps"]]
        safe = self._protection.apply(Decoded(records)).records
        run = transcript([cast("Step", record.body) for record in safe], self._room)
        text, answer = self._text(run.text), self._own.answer_tokens
        tokens = estimate_tokens(text) + _TEMPLATE_TOKENS
        estimate = Estimate(
            input_tokens=tokens,
            cost_usd=self._cost(
                input_tokens=tokens, output_tokens=min(answer, _USUAL_ANSWER_TOKENS)
            ),
            ceiling_usd=self._ceiling(len(text.encode())),
            shortened=run.shortened,
        )
        return _Question(self, run, estimate)

    def ceiling_usd(self) -> float:
        return self._ceiling(self._own.context_tokens * _MOST_BYTES_A_TOKEN) or 0

    def ask(self, run: Transcript) -> Attempt:
        checklist = self._own.checklist
        reply = self._endpoint.complete(prompt.messages(checklist, run.text))
        text = reply.text
        result = text if isinstance(text, Fault) else prompt.read_answer(text, checklist, run)
        if reply.usage is None:
            return Attempt(result)
        call: dict[str, Any] = {"model": self._own.model, **reply.usage}
        return Attempt(result, call, self._cost(**reply.usage))

    def _text(self, run: str) -> str:
        return "".join(message["content"] for message in prompt.messages(self._own.checklist, run))

    def _ceiling(self, size_bytes: int) -> float | None:
        """No tokenizer makes more than one token of a byte."""
        most = size_bytes + _TEMPLATE_TOKENS
        return self._cost(input_tokens=most, output_tokens=self._own.answer_tokens)

    def _cost(self, **tokens: int) -> float | None:
        call = {"model": self._own.model, "started_at": now_iso(), **tokens}
        return list_cost(cast("Step", call), self._prices)


@dataclass(frozen=True)
class _Question:
    judge: ChecklistJudge
    run: Transcript
    estimate: Estimate

    def ask(self) -> Attempt:
        return self.judge.ask(self.run)
