"""The two routes of a server that replay needs."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from steptrace.delivery.transport import HttpTransport, UnreachableError
from steptrace_analysis import jsontext
from steptrace_analysis.contract.errors import BadInputError, NotFoundError, UnavailableError
from steptrace_analysis.contract.task import Task


class Remote:
    def __init__(self, url: str | None) -> None:
        self._transport = HttpTransport(url)

    def get_task(self, task_id: str) -> Task:
        path = "/v1/task?" + urlencode({"id": task_id, "limit": 0})
        try:
            status, body = self._transport.request(path)
        except UnreachableError as error:
            raise UnavailableError(f"{error}; start `steptrace serve`, or give its url") from None
        if status != 200:
            failure = NotFoundError if status == 404 else BadInputError
            text = body[:300].decode(errors="replace")
            raise failure(f"{self._transport.url}{path} answered {status}: {text}")
        task: Task = jsontext.loads(body)
        return task

    def add_steps(self, events: Sequence[Any]) -> None:
        try:
            refused = self._transport.send([jsontext.dumps(event) for event in events])
        except UnreachableError as error:
            raise UnavailableError(f"The replay could not be stored: {error}.") from None
        if refused:
            raise BadInputError(f"{self._transport.url} refused {refused} of the replay's events.")
