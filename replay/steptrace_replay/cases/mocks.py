"""A case's mocks, as written and as answers. A key that starts with ``$`` marks a special form."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, cast

from steptrace.event import Step, notes
from steptrace.event.fields import TOKEN_FIELDS
from steptrace.event.step import Hook
from steptrace.yamlfile import Node, suggest
from steptrace_analysis.contract.errors import BadInputError
from steptrace_replay.cases.patterns import FILTER_KEYS, Filter, read_filter
from steptrace_replay.recorded.answers import ARTIFACT, answer_step
from steptrace_replay.recorded.faults import fault_step, parse_fault
from steptrace_replay.wire.spelling import FORMS, spell

REPLY = "steptrace.reply"
"""Marks an answer that is a message, which only a provider's client can make a value of."""
_REPLY_TEXTS = ("content", "reasoning", "refusal", "finish_reason", "stop_sequence")
_REPLY_LISTS = ("other_parts", "layout")
_REPLY_KEYS = (*_REPLY_TEXTS, "tool_calls", *_REPLY_LISTS)
_USAGE_KEYS = ("model", "provider", *TOKEN_FIELDS)


class Mock(Protocol):
    def answer(self, arguments: Any) -> Step | None:
        """``None`` if it has none for these arguments."""


@dataclass
class _Fixed:
    step: Step

    def answer(self, arguments: Any) -> Step:
        return self.step


@dataclass
class _Sequence:
    """The last answer repeats."""

    mocks: list[Mock]
    given: int = 0

    def answer(self, arguments: Any) -> Step | None:
        self.given += 1
        return self.mocks[min(self.given, len(self.mocks)) - 1].answer(arguments)


@dataclass
class _ByArguments:
    choices: list[tuple[Filter, Mock]]

    def answer(self, arguments: Any) -> Step | None:
        chosen = next((mock for rule, mock in self.choices if rule.accepts(arguments)), None)
        return chosen.answer(arguments) if chosen else None


def read_mock(node: Node, hook: Hook) -> Mock:
    if not is_special(node.value):
        return _Fixed(answer_step(hook, node.json()))
    form = next(key for key in node.mapping() if key.startswith("$"))
    if form not in _FORMS:
        node.fail(
            f"{form[:60]!r} is no form of mock; {suggest(form, _FORMS)}. "
            "If it is part of the result, write {$result: …}"
        )
    read, options = _FORMS[form]
    return read(node.mapping([form, *options]), hook)


def is_special(value: Any) -> bool:
    return isinstance(value, dict) and any(key.startswith("$") for key in value)


def _filled(node: Node) -> list[Node]:
    if not isinstance(node.value, list) or not node.value:
        node.refuse("a list with at least one entry")
    return node.value


def _sequence(given: dict[str, Node], hook: Hook) -> Mock:
    return _Sequence([read_mock(item, hook) for item in _filled(given["$sequence"])])


def _by_arguments(given: dict[str, Node], hook: Hook) -> Mock:
    choices = []
    for item in _filled(given["$by_args"]):
        choice = item.mapping([*FILTER_KEYS, "result"])
        if "result" not in choice:
            item.fail("each entry of $by_args needs a result")
        choices.append((read_filter(choice), read_mock(choice["result"], hook)))
    return _ByArguments(choices)


def _result(given: dict[str, Node], hook: Hook) -> Mock:
    fields = _usage(given)
    fields |= {f"error_{name}": given[name].text() for name in ("code", "message") if name in given}
    noted: dict[str, Any] = {}
    if "types" in given:
        noted[notes.RESULT_TYPES] = read_types(given["types"])
    if "shape" in given:
        noted[notes.SHAPE] = given["shape"].choice(("awaitable", "stream", "async_stream"))
    step = answer_step(hook, given["$result"].json())
    return _Fixed(cast(Step, {**step, **fields, "attributes": noted}))


def _artifact(given: dict[str, Node], hook: Hook) -> Mock:
    if "content" not in given:
        given["$artifact"].fail("$artifact needs the content that the model reads, beside it")
    step = answer_step(hook, given["content"].json())
    step["attributes"] = {ARTIFACT: given["$artifact"].json()}
    return _Fixed(step)


def _usage(given: dict[str, Node]) -> dict[str, Any]:
    fields: dict[str, Any] = {name: given[name].whole() for name in TOKEN_FIELDS if name in given}
    return fields | {name: given[name].text() for name in ("model", "provider") if name in given}


def _reply(given: dict[str, Node], hook: Hook) -> Mock:
    node = given["$reply"]
    if hook != "model":
        node.fail("$reply is a model's answer, so it belongs in model_turns")
    parts = node.mapping(_REPLY_KEYS) if isinstance(node.value, dict) else {"content": node}
    message: dict[str, Any] = {"role": "assistant"}
    message |= {name: part.text() for name, part in parts.items() if name in _REPLY_TEXTS}
    for name in parts.keys() & _REPLY_LISTS:
        message[name] = [item.json() for item in _filled(parts[name])]
    for item in parts["tool_calls"].items() if "tool_calls" in parts else ():
        call = item.mapping(["name", "arguments", "id"])
        if "name" not in call:
            item.fail("a tool call needs a name")
        message.setdefault("tool_calls", []).append(
            {
                "name": call["name"].text(),
                "arguments": call["arguments"].json() if "arguments" in call else {},
                "id": call["id"].text() if "id" in call else f"call_{os.urandom(6).hex()}",
            }
        )
    step = cast(Step, {"output": [message], **_usage(given), "attributes": {REPLY: True}})
    if "chunks" not in given:
        return _Fixed(step)
    chunks, types = spell(step, given["chunks"].choice(FORMS))
    shape = given["shape"].choice(("stream", "async_stream")) if "shape" in given else "stream"
    noted = {notes.SHAPE: shape, notes.RESULT_TYPES: types}
    return _Fixed(step | {"output": chunks, "attributes": noted})


def read_types(node: Node) -> list[list[Any]]:
    """What JSON values were before they were recorded: ``[[path, tag], …]``."""
    for item in _filled(node):
        match item.json():
            case [list(path), str()] if all(type(key) in (str, int) for key in path):
                pass
            case _:
                item.refuse("pairs of a path and a type, such as [[amount], decimal]")
    return cast("list[list[Any]]", node.json())


def _raise(given: dict[str, Node], hook: Hook) -> Mock:
    places = [name.rpartition(".") for name in given["$raise"].texts()]
    if not places or not all(name.isidentifier() for _, _, name in places):
        given["$raise"].refuse("an exception's class, such as TimeoutError or shop.ShopError")
    step: dict[str, Any] = {"error_type": places[0][2]}
    fields = {name: node.json() for name, node in _members(given, "fields").items()}
    if "message" in given:
        step["error_message"] = given["message"].text()
    if "code" in given:
        step["error_code"] = given["code"].text()
        fields.setdefault("code", given["code"].json())
    args = [step["error_message"]] if "message" in given else []
    saved = {
        "classes": [[module, name] for module, _, name in places],
        "args": [item.json() for item in given["args"].items()] if "args" in given else args,
        "fields": fields,
        "types": read_types(given["types"]) if "types" in given else [],
    }
    return _Fixed(cast(Step, step | {"attributes": {notes.ERROR: saved}}))


def _members(given: dict[str, Node], name: str) -> dict[str, Node]:
    return given[name].mapping() if name in given else {}


def _fault(given: dict[str, Node], hook: Hook) -> Mock:
    try:
        fault = parse_fault(given["$fault"].text()[:200])
    except BadInputError as error:
        given["$fault"].fail(str(error))
    if "times" in fault:
        given["$fault"].fail("a mock has no times=; put the fault in a $sequence")
    if "message" in given:
        fault["message"] = given["message"].text()
    return _Fixed(fault_step(fault, None, hook))


_FORMS: dict[str, tuple[Callable[[dict[str, Node], Hook], Mock], tuple[str, ...]]] = {
    "$sequence": (_sequence, ()),
    "$by_args": (_by_arguments, ()),
    "$fault": (_fault, ("message",)),
    "$raise": (_raise, ("code", "message", "args", "fields", "types")),
    "$result": (_result, ("types", "shape", "code", "message", *_USAGE_KEYS)),
    "$artifact": (_artifact, ("content",)),
    "$reply": (_reply, (*_USAGE_KEYS, "chunks", "shape")),
}
