"""The built-in rule by which a tool's result is an error, though the tool raised none."""

import re
from typing import Any, NamedTuple

_ERROR_TEXT = re.compile(r"\s*(?:(?:Error|ERROR)\b|(?:error|错误)\s*[:：])")
_CODE = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b|^[A-Z]{4,}$")
_FAILED_STATUSES = ("failed", "failure", "error")


class Failure(NamedTuple):
    code: str | None
    message: str | None


def failure_in(result: Any) -> Failure | None:
    """``result`` is a JSON value. Text that holds JSON has been parsed already."""
    if isinstance(result, dict):
        return _from_object(result) if _says_failed(result) else None
    if isinstance(result, str) and (match := _ERROR_TEXT.match(result)):
        return Failure(_code_in(result[match.end() :].strip(" :：")), result)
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


def _from_object(result: dict[str, Any]) -> Failure:
    error = result.get("error")
    inner = error if isinstance(error, dict) else {}
    texts = [inner.get("message"), result.get("message"), error, *_mcp_texts(result)]
    message = next((text for text in texts if isinstance(text, str) and text), None)
    codes = (inner.get("code"), result.get("error_code"), result.get("code"), inner.get("type"))
    stated = next((str(code) for code in codes if type(code) in (str, int) and code != ""), None)
    if stated is None and isinstance(error, str) and re.fullmatch(r"[\w.-]{1,64}", error, re.ASCII):
        stated = error
    code = stated or (isinstance(error, str) and _code_in(error)) or _code_in(message or "")
    return Failure(code, message)


def _mcp_texts(result: dict[str, Any]) -> list[Any]:
    content = result.get("content")
    parts = content if isinstance(content, list) else []
    return [part.get("text") for part in parts if isinstance(part, dict)]


def _code_in(text: str) -> str | None:
    """Only a code that opens the text: one further in is as likely to be an id or a status."""
    match = _CODE.match(text[:200])
    return match and match[0]
