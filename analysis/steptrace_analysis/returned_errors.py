"""Recognise a tool that returned an error instead of raising one."""

import re
from typing import Any, NamedTuple

from steptrace_analysis.formats import one_line
from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_analysis.settings import ToolSettings

_ERROR_TEXT = re.compile(r"\s*(?:(?:Error|ERROR)\b|(?:error|错误)\s*[:：])")
_CODE = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b|^[A-Z]{4,}$")
_FAILED_STATUSES = ("failed", "failure", "error")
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
    if isinstance(result, dict):
        return _from_object(result) if _says_failed(result) else None
    if isinstance(result, str) and (match := _ERROR_TEXT.match(result)):
        return ReturnedError(_code_in(result[match.end() :].strip(" :：")), _short(result))
    return None


def _says_failed(result: dict[str, Any]) -> bool:
    status = result.get("status")
    return (
        result.get("ok") is False
        or result.get("success") is False
        or bool(result.get("error"))
        or result.get("isError") is True
        or result.get("is_error") is True
        or (isinstance(status, str) and status.lower() in _FAILED_STATUSES)
    )


def _from_object(result: dict[str, Any]) -> ReturnedError:
    error = result.get("error")
    inner = error if isinstance(error, dict) else {}
    texts = [inner.get("message"), result.get("message"), error, *_mcp_texts(result)]
    message = next((text for text in texts if isinstance(text, str) and text), as_text(result))
    codes = (inner.get("code"), result.get("error_code"), result.get("code"), inner.get("type"))
    stated = next((str(code) for code in codes if type(code) in (str, int) and code != ""), None)
    if stated is None and isinstance(error, str) and re.fullmatch(r"[\w.-]{1,64}", error, re.ASCII):
        stated = error
    code = stated or (isinstance(error, str) and _code_in(error)) or _code_in(message)
    return ReturnedError(code and one_line(code), _short(message))


def _mcp_texts(result: dict[str, Any]) -> list[Any]:
    content = result.get("content")
    parts = content if isinstance(content, list) else []
    return [part.get("text") for part in parts if isinstance(part, dict)]


def _code_in(text: str) -> str | None:
    """Only a code that opens the text: one further in is as likely to be an id or a status."""
    match = _CODE.match(text[:200])
    return match and match[0]


def _short(text: str) -> str:
    return one_line(text, _MESSAGE_CHARS)
