"""The runs that wait for a person, and the recorded answers with which they go on."""

import asyncio
import builtins
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from steptrace.event import Step
from steptrace.event.facts import approval_result_of


class Question(NamedTuple):
    key: str
    """The framework's name for it in this run."""
    tool: str | None = None
    text: str | None = None


class Resume(NamedTuple):
    start: Callable[[], Any]
    """Resumes the run through the framework's hook, which puts the answers in."""
    loop: asyncio.AbstractEventLoop | None
    """Where the run was. Its clients' connections belong there."""


class Pauses:
    """Runs are looked at late, since an agent may stop reading a stream as soon as it pauses."""

    def __init__(self, ask: Callable[[Question], Step | None]) -> None:
        self._ask = ask
        self._watched: dict[Hashable, tuple[Callable[[], Sequence[Question]], Resume]] = {}
        self._open: dict[str, tuple[Step, Resume]] = {}

    def watch(
        self, run: Hashable, questions: Callable[[], Sequence[Question]], resume: Callable[[], Any]
    ) -> None:
        loop = None
        with suppress(RuntimeError):
            loop = asyncio.get_running_loop()
        self._watched[run] = questions, Resume(resume, loop)

    def waiting(self) -> list[tuple[Step, Resume]]:
        """The open pauses that the recording has too."""
        for run, (questions, resume) in list(self._watched.items()):
            for question in questions():
                self._watched.pop(run, None)
                if (pause := self._ask(question)) is not None:
                    self._open[question.key] = pause, resume
        return list(self._open.values())

    def answers(self, keys: Iterable[str]) -> dict[str, Any]:
        """For a run that is being resumed. They take the place of those that the agent gives."""
        self.waiting()
        closed = {key: self._open.pop(key)[0] for key in keys if key in self._open}
        return {key: pause for key, pause in closed.items() if "output" in pause}

    def next_resume(self) -> Resume | None:
        return next((resume for pause, resume in self.waiting() if "output" in pause), None)

    @contextmanager
    def answering_input(self) -> Iterator[None]:
        """An agent may ask the person with ``input()``, while its run waits."""
        real = builtins.input

        def typed(prompt: object = "") -> str:
            for pause, _ in self.waiting():
                if "output" in pause:
                    return "y" if refusal_in(pause) is None else "n"
            return real(prompt)

        builtins.input = typed
        try:
            yield
        finally:
            builtins.input = real


def refusal_in(pause: Step) -> str | None:
    """``None`` if the answer lets a call run, or else what the model is told, if anything."""
    answer = pause["output"]
    if pause.get("approval_result", approval_result_of(answer)) == "approved":
        return None
    return answer if isinstance(answer, str) else ""
