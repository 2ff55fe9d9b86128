"""The policy file."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from steptrace import yamlfile
from steptrace.policy.conditions import Condition, parse_condition
from steptrace.yamlfile import FileError, Node


@dataclass(frozen=True)
class ToolRules:
    max_calls_per_task: int | None = None
    require_idempotency_key: bool | str = False
    """True, or the name of the argument that holds the key."""
    deny_when: tuple[Condition, ...] = ()
    require_human_approval: bool = False
    require_human_approval_when: tuple[Condition, ...] = ()


@dataclass(frozen=True)
class Policy:
    version: str
    rules: tuple[str, ...]
    """The names of the rules that are set, such as ``max_steps`` or ``pay.deny_when``."""
    blocked_tools: tuple[str, ...] = ()
    allowed_tools: tuple[str, ...] | None = None
    non_retryable: tuple[str, ...] = ()
    max_consecutive_failures: int | None = None
    max_steps: int | None = None
    max_cost_usd: float | None = None
    tool_policy: dict[str, ToolRules] = field(default_factory=dict)


def load_policy(path: str | os.PathLike[str]) -> Policy:
    return parse_policy(yamlfile.read_text(path), str(path))


def parse_policy(text: str, file: str = "policy") -> Policy:
    """Raises ``FileError``."""
    documents = yamlfile.parse(text, file)
    if not documents:
        raise FileError(f"{file}:1: is empty; add a rule such as max_steps: 15")
    if len(documents) > 1:
        documents[1].fail("a second document starts here; a file holds one policy")
    given = documents[0].mapping(["version", *_TASK_RULES, "tool_policy"])
    limits = _read(given, _TASK_RULES)
    rules = list(limits)
    tools = {}
    for tool, node in given["tool_policy"].mapping().items() if "tool_policy" in given else ():
        if "*" in tool:
            node.fail(f"tool_policy takes exact names, so {tool[:60]!r} would match no tool")
        own = _read(node.mapping(_TOOL_RULES), _TOOL_RULES)
        tools[tool] = ToolRules(**own)
        rules += [f"{tool}.{name}" for name in own]
    if not rules:
        documents[0].fail("sets no rule; add one such as max_steps: 15")
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
    version = given["version"].text() if "version" in given else digest
    return Policy(version, tuple(rules), **limits, tool_policy=tools)


def _read(given: dict[str, Node], readers: dict[str, Callable[[Node], Any]]) -> dict[str, Any]:
    """Without the rules that are off. An empty ``allowed_tools`` stays: it allows none."""
    values = {name: readers[name](node) for name, node in given.items() if name in readers}
    return {
        name: value
        for name, value in values.items()
        if name == "allowed_tools" or (value is not False and value != ())
    }


def read_conditions(node: Node) -> tuple[Condition, ...]:
    conditions = []
    for item in node.items():
        text = item.text()
        try:
            conditions.append(parse_condition(text))
        except ValueError as error:
            item.fail(f"the condition {text[:60]!r} {error}")
    return tuple(conditions)


def _key_rule(node: Node) -> bool | str:
    if not isinstance(node.value, str) or node.typed.lower() in ("yes", "no", "on", "off"):
        return node.flag()
    return node.text()


_TASK_RULES: dict[str, Callable[[Node], Any]] = {
    "max_steps": lambda node: node.whole(1),
    "max_cost_usd": Node.amount,
    "max_consecutive_failures": lambda node: node.whole(1),
    "allowed_tools": Node.texts,
    "blocked_tools": Node.texts,
    "non_retryable": Node.texts,
}
_TOOL_RULES: dict[str, Callable[[Node], Any]] = {
    "max_calls_per_task": Node.whole,
    "require_idempotency_key": _key_rule,
    "deny_when": read_conditions,
    "require_human_approval": Node.flag,
    "require_human_approval_when": read_conditions,
}
