"""Whether two tasks were asked for the same kind of thing, judged from their summaries."""

from collections.abc import Set
from difflib import SequenceMatcher

from steptrace_analysis.contract.task import TaskSummary
from steptrace_analysis.explain.likeness import terms

_FILLER = terms(
    "the and for you your can could would will please need want like help with this that have "
    "has had was were are what how when where which from about there hello hey thanks get not but "
    "our its just some any hoping looking 你好 您好 请问 帮我 我的 我想 我要 一下 谢谢"
)
_MOST = 0.5


def is_related(task: TaskSummary, other: TaskSummary) -> bool:
    """The same case, much the same words, or much the same tools without words that disagree."""
    if task["goal"] and other["goal"] and task["goal"] != other["goal"]:
        return False
    if _same_case(task, other):
        return True
    tools, its_tools = set(task["tool_path"]), set(other["tool_path"])
    words, its_words = _words(task["title"]), _words(other["title"])
    if _overlap(words, its_words) > _MOST:
        return True
    # A failure stops early, so the other task may well call more.
    shared = len(tools & its_tools) / len(tools) if tools else 0
    if task["goal"] and task["goal"] == other["goal"]:
        return shared >= _MOST or not tools
    # Agents with a few general tools, such as a shell, call the same ones for any request.
    return shared > _MOST and (bool(words & its_words) or not (words and its_words))


def likeness(task: TaskSummary, other: TaskSummary) -> tuple[bool, float, bool]:
    """A key by which the most alike of the related tasks is the greatest."""
    paths = SequenceMatcher(None, task["tool_path"], other["tool_path"], autojunk=False).ratio()
    words = _overlap(_words(task["title"]), _words(other["title"]))
    return _same_case(task, other), paths + words, other["version"] == task["version"]


def _same_case(task: TaskSummary, other: TaskSummary) -> bool:
    return task["case_id"] is not None and task["case_id"] == other["case_id"]


def _words(title: str | None) -> set[str]:
    return terms(title or "") - _FILLER


def _overlap(one: Set[str], other: Set[str]) -> float:
    """Dice's coefficient."""
    return 2 * len(one & other) / (len(one) + len(other)) if one and other else 0.0
