"""``?limit=&group_by=``, as forms and templates write it, means that neither is given."""

import re

from starlette.types import ASGIApp, Receive, Scope, Send

_BLANK = re.compile(rb"(?:^|&)[^=&]+=(?=&|$)")


class WithoutBlankParameters:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Where a blank narrows what is deleted or written, dropping it would widen that.
        if scope.get("method") == "GET":
            scope = {**scope, "query_string": _BLANK.sub(b"", scope["query_string"])}
        await self._app(scope, receive, send)
