"""Reads the parts of a message: text, reasoning, tool calls, tool results and the rest."""

from typing import Any

from steptrace.redaction.markers import ARGUMENTS
from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_analysis.messages.form import Message, ToolCall
from steptrace_analysis.messages.layout import place

TEXT_TYPES = frozenset({"text", "input_text", "output_text", "summary_text", "refusal"})
REASONING_TYPES = frozenset({"reasoning", "thinking"})
CALL_TYPES = frozenset({"tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call"})
RESULT_TYPES = frozenset(
    {
        "tool_call_response",
        "tool_result",
        "tool-result",
        "tool-error",
        "function_call_output",
        "custom_tool_call_output",
    }
)

# Gemini and Bedrock name a part by its only key instead of by a type.
_KEYED_CALLS = ("functionCall", "function_call", "toolUse")
_KEYED_RESULTS = ("functionResponse", "function_response", "toolResult")
_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
_NAME_KEYS = ("name", "toolName", "tool_name")
_SIGNATURE_KEYS = ("signature", "encrypted_content", "thoughtSignature", "thought_signature")
_PROVIDER_IDS = ("srvtoolu_", "mcptoolu_")
_PROVIDER_CALLS = frozenset(
    {"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"}
)
_ITEM_PARTS = ("output_text", "refusal")
_VERCEL_OUTPUT_TYPES = ("json", "text", "error-text", "error-json", "content")


def first_text(source: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    for key in keys:
        value = source.get(key)
        if value and isinstance(value, str):
            return value
    return None


def add_parts(message: Message, parts: list[Any]) -> list[Message]:
    """Fill ``message`` from its parts. Tool results among them are returned as messages."""
    results = []
    previous = None
    for part in parts:
        if isinstance(part, str):
            add_block(message, "text", part)
        elif not isinstance(part, dict):
            _add_other(message, part)
        else:
            if result := _add_part(message, part, previous):
                results.append(result)
            previous = part.get("type")
    return results


def add_block(message: Message, kind: str, text: str, **details: Any) -> None:
    if text:
        add_text(message, text)
        place(message, kind, text=text, **details)


def _add_other(message: Message, part: Any) -> None:
    message.setdefault("other_parts", []).append(part)
    place(message, "other")


def _is_run_by_provider(part: dict[str, Any]) -> bool:
    """For a call or result that a sender wrote like one of the agent's own."""
    return (
        part.get("builtin") is True
        or part.get("providerExecuted") is True
        or (first_text(part, _ID_KEYS) or "").startswith(_PROVIDER_IDS)
        or first_text(part, _NAME_KEYS) in _PROVIDER_CALLS
    )


def add_text(message: Message, text: str) -> None:
    if text:
        message["content"] = f"{message['content']}\n{text}" if "content" in message else text


def add_call(message: Message, source: dict[str, Any]) -> None:
    """Add a requested call, unless the message has it already: some senders give it twice."""
    call = _tool_call(source)
    if _is_run_by_provider(source):
        _add_other(message, source | {"type": "tool_call"})
    elif "id" not in call or call not in message.get("tool_calls", ()):
        message.setdefault("tool_calls", []).append(call)
        place(message, "call")


def tool_message(source: dict[str, Any]) -> Message:
    """A tool's result, from a part or from a whole message."""
    message: Message = {"role": "tool"}
    if call_id := first_text(source, _ID_KEYS):
        message["tool_call_id"] = call_id
    if name := first_text(source, _NAME_KEYS):
        message["name"] = name
    failed = (
        source.get("is_error") is True
        or source.get("isError") is True
        or source.get("error") is True
        or source.get("status") == "error"
        or source.get("type") == "tool-error"
    )
    for key in ("response", "result", "output", "content", "error"):
        if key in source and not (key == "error" and isinstance(source[key], bool | None)):
            failed |= _set_result(message, source[key])
            break
    if failed:
        message["is_error"] = True
    return message


def _add_part(message: Message, part: dict[str, Any], previous: Any) -> Message | None:
    kind = part.get("type")
    if not isinstance(kind, str):
        return _add_keyed_part(message, part)
    if kind in TEXT_TYPES:
        text = part.get("content", part.get("text", part.get("refusal")))
        if text is not None and not _is_call_as_text(text):
            details = {key: part[key] for key in ("citations", "annotations") if part.get(key)}
            if kind in _ITEM_PARTS and previous in _ITEM_PARTS:
                details["same_item"] = True
            add_block(message, kind if kind == "refusal" else "text", as_text(text), **details)
    elif kind in CALL_TYPES:
        add_call(message, part)
    elif kind in RESULT_TYPES and not (
        message["role"] == "assistant" and _is_run_by_provider(part)
    ):
        return tool_message(part)
    elif kind in REASONING_TYPES:
        _add_reasoning(message, part)
    else:
        _add_other(message, part)
    return None


def _add_keyed_part(message: Message, part: dict[str, Any]) -> Message | None:
    for key in _KEYED_RESULTS:
        if isinstance(part.get(key), dict):
            return tool_message(part[key])
    for key in _KEYED_CALLS:
        if isinstance(part.get(key), dict):
            add_call(message, part[key])
            if first_text(part, _SIGNATURE_KEYS):
                message.setdefault("other_parts", []).append(part)
            return None
    if not isinstance(part.get("text"), str):
        _add_other(message, part)
    elif part.get("thought"):
        _add_reasoning(message, part)
    else:
        add_block(message, "text", part["text"])
    return None


def _is_call_as_text(text: Any) -> bool:
    """OpenLLMetry repeats each of Anthropic's tool calls as a text part."""
    if not (isinstance(text, str) and text.startswith("{") and '"tool_use"' in text):
        return False
    block = parse_if_json(text)
    return isinstance(block, dict) and block.get("type") == "tool_use" and "id" in block


def _add_reasoning(message: Message, part: dict[str, Any]) -> None:
    text = first_text(part, ("content", "thinking", "text", "reasoning"))
    if text is None:
        text = _joined_text(part.get("summary")) or _joined_text(part.get("content"))
    if text:
        message["reasoning"] = f"{message['reasoning']}\n{text}" if "reasoning" in message else text
    # A provider takes its reasoning back only with the signature that it gave.
    if not text or first_text(part, _SIGNATURE_KEYS) or ("id" in part and "summary" in part):
        _add_other(message, part)
    else:
        place(message, "reasoning", text=text)


def _tool_call(source: dict[str, Any]) -> ToolCall:
    inner = source.get("function") or source.get("custom")
    details = inner if isinstance(inner, dict) else source
    call: ToolCall = {"name": first_text(details, _NAME_KEYS) or ""}
    if call_id := first_text(source, _ID_KEYS):
        call["id"] = call_id
    for key in ("partial_json", "arguments", "args", "input"):
        if (arguments := details.get(key)) is not None:
            call["arguments"] = {} if arguments == "" else parse_if_json(arguments)
            break
    digest = source.get("args_hash")
    if isinstance(arguments := call.get("arguments"), dict) and ARGUMENTS in arguments:
        digest = arguments[ARGUMENTS]
        # With nothing else left, the hash stands in for the arguments in a replay.
        call["arguments"] = {k: v for k, v in arguments.items() if k != ARGUMENTS} or arguments
    if isinstance(digest, str):
        call["args_hash"] = digest
    return call


def _set_result(message: Message, value: Any) -> bool:
    """Returns whether the wrapper around the value says that it is an error."""
    failed = False
    if isinstance(value, dict) and "value" in value and value.get("type") in _VERCEL_OUTPUT_TYPES:
        failed = value["type"].startswith("error")
        value = value["value"]
    if isinstance(value, list) and len(value) == 1 and _has_only(value[0], "json"):
        value = value[0]["json"]
    text = _joined_text(value)
    message["content"] = as_text(value) if text is None else text
    return failed


def _has_only(value: Any, key: str) -> bool:
    return isinstance(value, dict) and len(value) == 1 and key in value


def _joined_text(blocks: Any) -> str | None:
    """The text of a list that holds text blocks and nothing else."""
    if not (blocks and isinstance(blocks, list)):
        return None
    texts = []
    for block in blocks:
        if not (isinstance(block, dict) and isinstance(block.get("text"), str)):
            return None
        if len(block) > 1 and str(block.get("type")) not in TEXT_TYPES | {"reasoning_text"}:
            return None
        texts.append(block["text"])
    return "\n".join(texts)
