"""What the agent's source says about a piece of its code: whether it reaches a mock, or may act."""

import ast
import builtins
import inspect
import linecache
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from types import FunctionType, ModuleType
from typing import Any, TypeGuard

from steptrace.recording import decorators
from steptrace.recording.targets import Target
from steptrace_replay.worker.coverage.program import Program, target_behind, tool_behind
from steptrace_replay.worker.coverage.traps import code_of

Names = dict[str, Any]
"""A module's globals."""

_QUIET_MODULES = frozenset(
    {"builtins", "json", "re", "math", "decimal", "datetime", "time", "uuid", "copy", "typing"}
    | {"dataclasses", "functools", "itertools", "collections", "asyncio", "logging", "pydantic"}
    | {"structlog", "loguru", "opentelemetry", "steptrace"}
)
_MODEL_CLIENTS = (
    "openai",
    "anthropic",
    "langchain",
    "langgraph",
    "pydantic_ai",
    "agents",
    "litellm",
)
"""What these send goes to the endpoint, and the tools that they run are checked in their turn."""
_QUIET_METHODS = frozenset(
    {*dir(str), "get", "items", "keys", "values", "append", "extend", "copy", "setdefault", "pop"}
    | {"debug", "info", "warning", "error", "exception", "model_dump", "model_dump_json"}
    | {"model_validate", "model_validate_json", "isoformat", "finish", "record", "select", "policy"}
)
_LOUD_BUILTINS = ("open", "exec", "eval", "input", "__import__", "getattr", "globals")
_UNKNOWN: Any = object()


@dataclass
class Reach:
    """What running some code leads to."""

    mocked: bool = False
    """It calls a ``@steptrace.tool`` function."""
    acts: bool = False
    """It calls something, other than the agent's own functions, that may have an effect."""
    prints: bool = False
    functions: list[FunctionType] = field(default_factory=list)
    """The agent's own functions that it names."""


class Reading:
    def __init__(self, program: Program) -> None:
        self._program = program
        functions = program.functions()
        self._tools = {function.__name__ for function in functions if tool_behind(function)}
        self._own = [f for f in functions if program.owns(f) and not tool_behind(f)]
        self._modules = {code_of(f).co_filename: f.__globals__ for f in self._own}
        bodies = filter(None, (program.body_of(target.function) for target in program.tools()))
        self._never_run = {n for f in bodies for n in (f.__name__, *code_of(f).co_names)}

    def of_function(self, function: FunctionType) -> Reach:
        """With all that it calls."""
        whole, seen, waiting = Reach(), {function}, [function]
        while waiting:
            reach = self._of_body(waiting.pop())
            whole.mocked, whole.acts = whole.mocked or reach.mocked, whole.acts or reach.acts
            whole.prints |= reach.prints
            waiting += set(reach.functions) - seen
            seen.update(reach.functions)
        return whole

    def branches_on(self, name: str) -> list[Reach]:
        """Each ``if`` or ``case`` that is taken for this name, outside the bodies of tools."""
        return [
            self._of_nodes(taken, names)
            for function, names in self._definitions()
            if function.name not in self._never_run
            for node in ast.walk(function)
            if (taken := _taken_for(name, node))
        ]

    def decorates_later(self, name: str) -> bool:
        """Whether some function puts ``@steptrace.tool`` on a tool that may have this name."""
        for function, names in self._definitions():
            inner = [node for part in function.body for node in ast.walk(part)]
            uses: dict[Any, str] = {node: name for node in inner if isinstance(node, ast.Call)}
            uses |= {
                use: node.name for node in inner if _is_def(node) for use in node.decorator_list
            }
            for use, default in uses.items():
                if _resolve(getattr(use, "func", use), names) is decorators.tool:
                    stated = [k.value for k in getattr(use, "keywords", ()) if k.arg == "name"]
                    literal = [node.value for node in stated if isinstance(node, ast.Constant)]
                    if (literal or [name if stated else default]) == [name]:
                        return True
        return False

    def unpacks_into(self, tool: Target) -> bool:
        """Whether some code calls the tool as a dispatcher would: ``tool(**arguments)``."""
        return any(
            getattr(node.func, "id", getattr(node.func, "attr", ""))
            == getattr(tool.function, "__name__", None)
            for function, _ in self._definitions()
            for node in ast.walk(function)
            if isinstance(node, ast.Call) and any(k.arg is None for k in node.keywords)
        )

    def mentions(self, name: str) -> bool:
        return any(name in line for file in self._modules for line in linecache.getlines(file))

    def _definitions(self) -> Iterator[tuple[Any, Names]]:
        for file, names in self._modules.items():
            yield from ((node, names) for node in ast.walk(_tree(file)) if _is_def(node))

    def _of_body(self, function: FunctionType) -> Reach:
        code = code_of(function)
        for node in ast.walk(_tree(code.co_filename)):
            if isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
                if node.lineno == code.co_firstlineno:
                    return self._of_nodes([node.body], function.__globals__)
            elif _is_def(node) and node.name == code.co_name:
                first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
                if first == code.co_firstlineno:
                    return self._of_nodes(node.body, function.__globals__)
        return Reach(acts=True)  # It has no source.

    def _of_nodes(self, nodes: Sequence[ast.AST], names: Names) -> Reach:
        reach = Reach()
        walked = [inner for node in nodes for inner in ast.walk(node)]
        callees = {node.func for node in walked if isinstance(node, ast.Call)}
        for node in walked:
            name = getattr(node, "id", None) or getattr(node, "attr", None)
            found = _resolve(node, names) if name else _UNKNOWN
            guessed = found is _UNKNOWN and node in callees
            if tool_behind(found) or (found is _UNKNOWN and name in self._tools):
                reach.mocked = True
            elif target_behind(found) or _is_of_a_model_client(node, names):
                continue
            elif body := self._program.body_of(found):
                reach.functions.append(body)
            elif guessed and (namesakes := [f for f in self._own if f.__name__ == name]):
                reach.functions += namesakes
            elif found is print:
                reach.prints = True
            elif node in callees:
                reach.acts |= not _is_quiet(name, found)
        return reach


def _is_def(node: ast.AST) -> TypeGuard[ast.FunctionDef]:
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)


@cache
def _tree(file: str) -> ast.AST:
    with suppress(SyntaxError, ValueError):
        return ast.parse("".join(linecache.getlines(file)))
    return ast.Module([], [])


def _taken_for(name: str, node: ast.AST) -> list[ast.AST]:
    test: ast.AST
    match node:
        case ast.If(test, body) | ast.match_case(test, _, body):
            taken: list[ast.AST] = [*body]
        case ast.IfExp(test, value):
            taken = [value]
        case _:
            return []
    parts = list(ast.walk(test))
    if any(isinstance(part, ast.Not | ast.NotEq | ast.NotIn) for part in parts):
        return []
    named = any(name in (getattr(p, "value", None), getattr(p, "id", None)) for p in parts)
    return taken if named else []


def _resolve(node: ast.AST, names: Names) -> Any:
    """The object that a global name, or an attribute of one, stands for. No code runs for it."""
    if isinstance(node, ast.Name):
        return names.get(node.id, vars(builtins).get(node.id, _UNKNOWN))
    if isinstance(node, ast.Attribute) and (owner := _resolve(node.value, names)) is not _UNKNOWN:
        if isinstance(owner, ModuleType):
            return vars(owner).get(node.attr, _UNKNOWN)
        return inspect.getattr_static(owner, node.attr, _UNKNOWN)
    return _UNKNOWN


def _is_of_a_model_client(node: ast.AST, names: Names) -> bool:
    while isinstance(node, ast.Attribute | ast.Call):
        node = node.value if isinstance(node, ast.Attribute) else node.func
    root = _resolve(node, names)
    module = root.__name__ if isinstance(root, ModuleType) else type(root).__module__
    return module.startswith(_MODEL_CLIENTS)


def _is_quiet(name: str | None, found: Any) -> bool:
    """Whether calling it only computes."""
    if found is _UNKNOWN:
        return name in _QUIET_METHODS
    if isinstance(found, type):
        is_data = hasattr(found, "model_fields") or hasattr(found, "__dataclass_fields__")
        if is_data or issubclass(found, BaseException | dict | tuple):
            return True
    found = getattr(found, "__objclass__", None) or getattr(found, "__func__", found)
    module = str(getattr(found, "__module__", "")).partition(".")[0].lstrip("_")
    return module in _QUIET_MODULES and name not in _LOUD_BUILTINS
