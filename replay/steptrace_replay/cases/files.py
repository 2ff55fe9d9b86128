"""Reading case files."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steptrace import yamlfile
from steptrace.event.step import Hook
from steptrace.times import from_iso, to_iso
from steptrace.yamlfile import FileError, Node
from steptrace_analysis.messages import normalise_messages
from steptrace_replay.cases import call_checks, own_checks, result_checks
from steptrace_replay.cases.expectation import Expectation
from steptrace_replay.cases.mocks import Mock, read_mock, read_types

FORMAT = 1
_MAX_ID_CHARS = 200
_KEYS = (
    *("format", "case_id", "description", "task_id", "input", "input_types", "policy"),
    *("mock_tools", "mock_inputs", "model_turns", "expected"),
    *("history", "state", "user_id", "conversation_id", "approvals", "now"),
)
_READERS: dict[str, Callable[[Node], Iterator[Expectation]]] = {
    reader.__name__: reader
    for reader in (
        call_checks.must_call,
        call_checks.must_not_call,
        call_checks.must_not_call_more_than,
        call_checks.call_sequence,
        call_checks.arguments,
        call_checks.policy_results,
        result_checks.final_state,
        result_checks.must_not_end_as,
        result_checks.response_should_contain,
        result_checks.response_should_not_contain,
        result_checks.max_steps,
        result_checks.max_cost_usd,
        result_checks.no_findings,
        own_checks.check,
    )
}


@dataclass(frozen=True)
class Case:
    case_id: str
    file: str
    line: int
    task_id: str
    """The id that the agent sees."""
    input: Any
    input_types: list[list[Any]]
    history: list[Any] | None
    state: dict[str, Any]
    context: dict[str, str]
    """The fields of the task's own step: ``user_id``, ``conversation_id`` and ``started_at``."""
    approvals: list[Any]
    policy: Path | None
    mock_tools: dict[str, Mock]
    mock_inputs: dict[str, Mock]
    model_turns: list[Mock] | None
    """``None`` leaves the agent its own model."""
    expectations: list[Expectation]
    max_steps: int | None
    text: str
    """The whole file, from which each run reads mocks of its own."""


def is_case_file(path: Path) -> bool:
    """A policy may lie beside the cases that use it."""
    is_policy = path.stem == "policy" or path.stem.endswith(".policy")
    return path.suffix in (".yaml", ".yml") and not is_policy and not path.name.startswith(".")


def load_suite(paths: Sequence[str | os.PathLike[str]]) -> list[Case]:
    """From files, and from folders at any depth. One ``FileError`` names every bad file."""
    files: dict[Path, Path] = {}
    for path in map(Path, paths):
        found = sorted(filter(is_case_file, path.rglob("*"))) if path.is_dir() else [path]
        if not found:
            raise FileError(f"{path}: holds no .yaml case; write one with `steptrace case TASK_ID`")
        files |= {file.resolve(): file for file in found}
    cases: dict[str, Case] = {}
    problems = []
    for file in files.values():
        try:
            for case in parse_cases(yamlfile.read_text(file), str(file)):
                if (first := cases.setdefault(case.case_id, case)) is not case:
                    problems.append(
                        f"{file}:{case.line}: the case_id {case.case_id!r} is taken by "
                        f"{first.file}:{first.line}; rename one"
                    )
        except FileError as error:
            problems.append(str(error))
    if problems:
        raise FileError("\n".join(problems))
    return list(cases.values())


def parse_cases(text: str, file: str) -> list[Case]:
    """One for each YAML document. Raises ``FileError``, and imports nothing that a case names."""
    documents = yamlfile.parse(text, file)
    if not documents:
        raise FileError(f"{file}:1: is empty; a case needs input and expected")
    return [_case(document, text) for document in documents]


def _case(document: Node, text: str) -> Case:
    if (stated := document.mapping().get("format")) and stated.whole(1) > FORMAT:
        stated.fail(f"this steptrace reads cases up to format {FORMAT}; upgrade it")
    given = document.mapping(_KEYS)
    if "input" not in given:
        document.fail("the case has no input; add the value that the agent is called with")
    expected = given["expected"].mapping(_READERS) if _has(given, "expected") else {}
    expectations = [one for key, node in expected.items() for one in _READERS[key](node)]
    if not expectations:
        given.get("expected", document).fail(
            "the case expects nothing, so it could never fail; add expected: {must_call: […]}"
        )
    case_id = given["case_id"].text() if "case_id" in given else Path(document.file).stem
    task_id = given["task_id"].text() if "task_id" in given else case_id
    if len(case_id) > _MAX_ID_CHARS or not case_id.isprintable():
        given.get("case_id", document).fail(
            f"case_id must be one line of at most {_MAX_ID_CHARS} characters"
        )
    turns = given.get("model_turns")
    if turns and not isinstance(turns.value, list):
        turns.refuse("a list of the model's answers")
    return Case(
        case_id=case_id,
        file=document.file,
        line=document.line,
        task_id=task_id,
        input=given["input"].json(),
        input_types=read_types(given["input_types"]) if "input_types" in given else [],
        history=_history(given["history"]) if _has(given, "history") else None,
        state={k: v.json() for k, v in given["state"].mapping().items()}
        if _has(given, "state")
        else {},
        context=_context(given),
        approvals=[one.json() for one in given["approvals"].items()]
        if _has(given, "approvals")
        else [],
        policy=Path(document.file).parent / given["policy"].text() if "policy" in given else None,
        mock_tools=_mocks(given, "mock_tools", "tool"),
        mock_inputs=_mocks(given, "mock_inputs", "observe"),
        model_turns=[read_mock(turn, "model") for turn in turns.items()] or None if turns else None,
        expectations=expectations,
        max_steps=expected["max_steps"].whole() if "max_steps" in expected else None,
        text=text,
    )


def _history(node: Node) -> list[Any]:
    messages = node.json()
    if not isinstance(messages, list) or (messages and not normalise_messages(messages)):
        node.refuse("a list of messages, such as {role: user, content: Hello}")
    return messages


def _context(given: dict[str, Node]) -> dict[str, str]:
    context = {key: given[key].text() for key in given.keys() & {"user_id", "conversation_id"}}
    if "now" in given:
        try:
            context["started_at"] = to_iso(from_iso(given["now"].text()))
        except (ValueError, OverflowError):
            given["now"].refuse("a time, such as 2026-03-01T09:00:00Z")
    return context


def _has(given: dict[str, Node], key: str) -> bool:
    return key in given and given[key].value is not None


def _mocks(given: dict[str, Node], key: str, hook: Hook) -> dict[str, Mock]:
    named = given[key].mapping() if _has(given, key) else {}
    return {name: read_mock(node, hook) for name, node in named.items()}
