"""What a policy says about one tool call. The gate and the backtest have no rules of their own."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from steptrace.event import Step
from steptrace.event.facts import idempotency_names, intent, is_key
from steptrace.policy.conditions import Condition, UndecidedError
from steptrace.policy.history import History
from steptrace.policy.rules import Policy, ToolRules

Result = Literal["deny", "unjudged", "ask_human"]

_GRAVITY = {"deny": 0, "unjudged": 1, "ask_human": 2}
_NO_ARGUMENTS = "the arguments were not recorded"
_NO_TASK = "the call is outside any steptrace.task()"
_NO_RESULT = "the result of an earlier call was not recorded"


class Objection(NamedTuple):
    result: Result
    """``unjudged`` means that the rule lacks the data it needs."""
    rule: str
    reason: str
    """Never holds an argument's value, which may be a secret."""


def evaluate(policy: Policy, history: History | None, call: Step) -> list[Objection]:
    """The gravest objection first, at most one a rule; none if the call is allowed.

    ``history`` counts the call's own step, but not yet the call. It is ``None`` outside a task.
    """
    tool = call.get("tool_name")
    if tool is None:
        return [Objection("unjudged", rule, "a call names no tool") for rule in policy.rules]
    found = list(_by_name(policy, tool))
    if history is not None and policy.non_retryable:
        found += _by_refusals(history.refusals.get(tool, {}), call)
    if rules := policy.tool_policy.get(tool):
        found += [
            objection._replace(rule=f"{tool}.{objection.rule}")
            for objection in _by_tool(rules, history, call)
        ]
    if history is None:
        needy = ("non_retryable", "max_consecutive_failures", "max_steps", "max_cost_usd")
        found += [Objection("unjudged", rule, _NO_TASK) for rule in needy if rule in policy.rules]
    else:
        found += _by_budget(policy, history)
    return sorted(found, key=lambda objection: _GRAVITY[objection.result])


def names_tool(patterns: Sequence[str], tool: str) -> bool:
    """Only ``*`` is special in a pattern."""
    return any(
        fnmatchcase(tool, pattern.replace("[", "[[]").replace("?", "[?]")) for pattern in patterns
    )


def _by_name(policy: Policy, tool: str) -> Iterator[Objection]:
    if names_tool(policy.blocked_tools, tool):
        yield Objection("deny", "blocked_tools", "the tool is blocked")
    if policy.allowed_tools is not None and not names_tool(policy.allowed_tools, tool):
        yield Objection("deny", "allowed_tools", "the tool is not among those allowed")


def _by_refusals(refused: dict[str | None, str | None], call: Step) -> Iterator[Objection]:
    if not refused:
        return
    key = intent(call)
    if key is not None and (code := refused.get(key)):
        reason = f"the same call already failed with {code}, which a retry cannot fix"
        yield Objection("deny", "non_retryable", reason)
    elif key is None or None in refused:
        yield Objection("unjudged", "non_retryable", _NO_ARGUMENTS)
    elif key in refused:
        yield Objection("unjudged", "non_retryable", _NO_RESULT)


def _by_tool(rules: ToolRules, history: History | None, call: Step) -> Iterator[Objection]:
    limit = rules.max_calls_per_task
    if limit is not None and history is None:
        yield Objection("unjudged", "max_calls_per_task", _NO_TASK)
    elif limit is not None and history is not None and history.calls[call["tool_name"]] >= limit:
        reason = f"a task may call it {'once' if limit == 1 else f'{limit} times'}"
        yield Objection("deny", "max_calls_per_task", reason)
    arguments = call.get("tool_args")
    if key := rules.require_idempotency_key:
        if not isinstance(arguments, dict):
            yield Objection("unjudged", "require_idempotency_key", _NO_ARGUMENTS)
        elif not (idempotency_names(call) if key is True else is_key(arguments.get(key))):
            named = "an idempotency key" if key is True else f"an idempotency key in {key}"
            yield Objection("deny", "require_idempotency_key", f"the call needs {named}")
    yield from _by_conditions("deny", "deny_when", rules.deny_when, arguments)
    if rules.require_human_approval:
        yield Objection("ask_human", "require_human_approval", "every call needs approval")
    asking = rules.require_human_approval_when
    yield from _by_conditions("ask_human", "require_human_approval_when", asking, arguments)


def _by_conditions(
    result: Result, rule: str, conditions: Sequence[Condition], arguments: object
) -> list[Objection]:
    if conditions and not isinstance(arguments, dict):
        return [Objection("unjudged", rule, _NO_ARGUMENTS)]
    unjudged = []
    for condition in conditions:
        try:
            if condition.holds(arguments):
                return [Objection(result, rule, condition.text)]
        except UndecidedError as lack:
            unjudged.append(Objection("unjudged", rule, f"{condition.text}: {lack}"))
    return unjudged[:1]


def _by_budget(policy: Policy, history: History) -> Iterator[Objection]:
    if (failures := policy.max_consecutive_failures) is not None:
        if history.failures_in_a_row >= failures:
            reason = f"the task has reached its limit of failed calls in a row, {failures}"
            yield Objection("deny", "max_consecutive_failures", reason)
        elif history.possible_failures_in_a_row >= failures:
            yield Objection("unjudged", "max_consecutive_failures", _NO_RESULT)
    if policy.max_steps is not None and len(history.steps) > policy.max_steps:
        yield Objection("deny", "max_steps", f"the task is past its step limit, {policy.max_steps}")
    if policy.max_cost_usd is not None:
        if history.spent_usd > policy.max_cost_usd:
            reason = f"the task has spent more than its limit, ${policy.max_cost_usd:g}"
            yield Objection("deny", "max_cost_usd", reason)
        elif history.unpriced:
            yield Objection("unjudged", "max_cost_usd", "a model call has no known cost")
