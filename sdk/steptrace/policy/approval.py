"""Asking the application whether a person approves a call."""

import contextvars
import inspect
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ApprovalRequest:
    task_id: str | None
    tool: str
    arguments: dict[str, Any]
    """A copy, as JSON values."""
    rule: str
    reason: str


@dataclass(frozen=True)
class Approval:
    approved: bool
    by: str | None = None
    """Who decided."""


Decision = Approval | bool | None
"""``None`` means that nobody has decided yet."""
Approver = Callable[[ApprovalRequest], Decision | Awaitable[Decision]]


def ask(approve: Approver, request: ApprovalRequest) -> Approval | None:
    """For a plain tool, which has no way to await."""
    decision = approve(request)
    if not inspect.isawaitable(decision):
        return _checked(decision)
    import asyncio

    async def wait() -> Any:
        return await decision

    from concurrent.futures import ThreadPoolExecutor

    # This thread may be running an event loop, which it cannot re-enter.
    with ThreadPoolExecutor(1) as pool:
        return _checked(pool.submit(contextvars.copy_context().run, asyncio.run, wait()).result())


async def ask_async(approve: Approver, request: ApprovalRequest) -> Approval | None:
    """A plain callback gets a thread, so that the event loop doesn't wait for a person."""
    decision: Any
    if inspect.iscoroutinefunction(approve) or not _on_asyncio():
        decision = approve(request)
    else:
        decision = await sys.modules["asyncio"].to_thread(approve, request)
    return _checked(await decision if inspect.isawaitable(decision) else decision)


def _on_asyncio() -> bool:
    try:
        return sys.modules["asyncio"].get_running_loop() is not None
    except (KeyError, RuntimeError):
        return False


def _checked(decision: object) -> Approval | None:
    """Only ``True`` approves: the text "no" is truthy, too."""
    if isinstance(decision, bool):
        return Approval(decision)
    if decision is None or (isinstance(decision, Approval) and isinstance(decision.approved, bool)):
        return decision
    raise TypeError(f"it must return Approval(True or False), True, False or None: {decision!r}")
