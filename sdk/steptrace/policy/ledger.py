"""The histories of the tasks in this process, kept from the SDK's own events."""

import math
import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from weakref import WeakKeyDictionary, WeakValueDictionary

from steptrace.event import Step
from steptrace.event.facts import is_counted
from steptrace.policy.history import History, costs_money
from steptrace.policy.rules import Policy

Price = Callable[[Step], float | None]

REMEMBERED_TASKS = 1000
"""How many tasks are remembered after their block has gone, in case they resume."""

# Re-entrant, since the garbage collector can end a dropped stream at any moment.
lock = threading.RLock()


class Account(History):
    def __init__(self) -> None:
        super().__init__()
        self.running: dict[str, Step] = {}
        """The calls that were let through and have not ended, by step id."""
        self.fault: str | None = None
        """Why the history cannot be trusted, if an event could not be taken in."""


class Ledger:
    def __init__(self) -> None:
        self._by_id: WeakValueDictionary[str, Account] = WeakValueDictionary()
        self._open: WeakKeyDictionary[object, Account] = WeakKeyDictionary()
        self._recent: OrderedDict[str, Account] = OrderedDict()

    def account(self, block: object, task_id: str) -> Account:
        """It is never forgotten while the task's block lives."""
        with lock:
            if (account := self._open.get(block)) is None:
                account = self._open[block] = self._by_id.setdefault(task_id, Account())
                self._recent[task_id] = account
                self._recent.move_to_end(task_id)
                if len(self._recent) > REMEMBERED_TASKS:
                    self._recent.popitem(last=False)
            return account

    def take(self, block: object, event: Step, policy: Policy, price: Price) -> None:
        """Take in an event, or the fields that a step has so far. Repeating one does no harm."""
        account = self.account(block, event["task_id"])
        if not is_counted(event):
            return
        step_id = event["step_id"]
        try:
            unanswered = event["kind"] == "model" and "latency_ms" not in event
            costs = policy.max_cost_usd is not None and not unanswered and costs_money(event)
            cost_usd = _cost(event, price) if costs else None
            with lock:
                account.steps.add(step_id)
                if costs:
                    account.spend(step_id, cost_usd)
                ended = "tool_result" in event or "error_type" in event
                if ended and (call := account.running.pop(step_id, None)):
                    account.finish(call | event, policy.non_retryable)
        except Exception as error:
            account.fault = f"an earlier step could not be read ({type(error).__name__})"


def _cost(event: Step, price: Price) -> float | None:
    stated = float(event.get("cost_usd", 0))
    cost_usd = stated if stated > 0 else price(event)
    return float(cost_usd) if cost_usd is not None and math.isfinite(cost_usd) else None


def _unlock_in_child() -> None:
    global lock
    lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)
