"""Recognise a tool that returned an error instead of raising one."""

import re
from typing import Any, NamedTuple

from steptrace.event.returned import failure_in
from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_analysis.settings.schema import ToolSettings
from steptrace_analysis.wording.formats import one_line

_MESSAGE_CHARS = 1000


class ReturnedError(NamedTuple):
    code: str | None
    message: str


def returned_error(result: Any, tool: ToolSettings | None = None) -> ReturnedError | None:
    if tool and not tool.returned_errors:
        return None
    if tool and tool.error_pattern is not None:
        text = as_text(result)
        match = re.search(tool.error_pattern, text)
        return match and ReturnedError(match[1] if match.re.groups else None, _short(text))
    result = parse_if_json(result)
    if (failure := failure_in(result)) is None:
        return None
    code, message = failure
    return ReturnedError(code and one_line(code), _short(message or as_text(result)))


def _short(text: str) -> str:
    return one_line(text, _MESSAGE_CHARS)
