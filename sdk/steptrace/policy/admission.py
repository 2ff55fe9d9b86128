"""One call's way through the gate: the verdict, a person's decision, and the record of both."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, cast

from steptrace.event import Step
from steptrace.event.notes import SHADOW
from steptrace.policy import approval, gate, ledger
from steptrace.policy.approval import Approval, ApprovalRequest
from steptrace.policy.errors import ApprovalRequired, PolicyDenied
from steptrace.policy.evaluator import Objection, evaluate

if TYPE_CHECKING:
    from steptrace.recording.calls import Call

_log = logging.getLogger("steptrace")


def admit(call: "Call") -> None:
    """Return if the call may run. Otherwise end its step, and raise ``PolicyDenied``."""
    if (check := _check(call)) and (approve := check.gate.approve):
        with check.asking() as request:
            check.decision = approval.ask(approve, request)
    if check:
        check.settle()


async def admit_async(call: "Call") -> None:
    if (check := _check(call)) and (approve := check.gate.approve):
        with check.asking() as request:
            check.decision = await approval.ask_async(approve, request)
    if check:
        check.settle()


def _check(call: "Call") -> "_Check | None":
    """The check, if it is now up to a person."""
    if (active := gate.active) is None:
        return None
    if call.identity:
        gate.observe(call.root, cast("Step", call.pending | call.identity))
    if call.target.hook != "tool":
        return None
    check = _Check(active, call)
    if check.objection is None or active.shadow:
        return None
    if check.objection.result == "ask_human":
        return check
    return check.refuse(PolicyDenied, check.objection.reason)


class _Check:
    def __init__(self, active: gate.Gate, call: "Call") -> None:
        self.gate, self.decision = active, cast("Approval | None", None)
        self._call = call
        self._version = "" if isinstance(active.policy, str) else active.policy.version
        self._account: ledger.Account | None = None
        try:
            self.objection = self._judge()
        except Exception as error:
            _log.exception("steptrace: the policy could not be evaluated")
            self.objection = Objection("unjudged", "policy", type(error).__name__)
        if self.objection and self.objection.result == "unjudged":
            reason = f"the policy cannot be evaluated: {self.objection.reason}"
            self.objection = Objection("deny", self.objection.rule, reason)
        self._record()

    def _judge(self) -> Objection | None:
        call, policy = self._call, self.gate.policy
        if isinstance(policy, str):
            return Objection("unjudged", "policy", policy)
        step = Step(task_id="", step_id=call.identity.get("step_id", ""), tool_name=call.name)
        if call.args_hash:
            step["tool_args"], step["tool_args_hash"] = call.arguments, call.args_hash
        task_id = call.identity.get("task_id")
        account = self._account = self.gate.ledger.account(call.root, task_id) if task_id else None
        # Judged and counted at once, so that of two calls side by side only one gets a last turn.
        with ledger.lock:
            objections = evaluate(policy, account, step)
            if account and account.fault:
                objections.insert(0, Objection("unjudged", "policy", account.fault))
            stopped = bool(objections) and objections[0].result != "ask_human"
            if account and (self.gate.shadow or not stopped):
                account.calls[call.name] += 1
                account.running[step["step_id"]] = step
        return objections[0] if objections else None

    def _record(self) -> None:
        call, objection = self._call, self.objection
        own = call.pending.get("policy_result")
        if own and (objection is None or (self.gate.shadow and own != "allow")):
            return  # The application's own verdict says more.
        for stale in ("policy_rule", "policy_reason", "policy_version"):
            call.pending.pop(stale, None)
        call.record(
            policy_result=objection.result if objection else "allow",
            policy_rule=objection and objection.rule,
            policy_reason=objection and objection.reason,
            policy_version=self._version or None,
        )
        if self.gate.shadow:
            call.note(SHADOW, True)

    @contextmanager
    def asking(self) -> Iterator[ApprovalRequest]:
        call, objection = self._call, cast("Objection", self.objection)
        call.send()  # The question is visible while it waits.
        task_id = getattr(call.root, "id", None) or call.identity.get("task_id")
        arguments: Any = copy.deepcopy(call.arguments)
        try:
            yield ApprovalRequest(task_id, call.name, arguments, objection.rule, objection.reason)
        except Exception as error:
            self._withdraw("not obtained")
            self.refuse(PolicyDenied, f"asking for approval failed ({type(error).__name__})", error)
        except BaseException as error:
            self._withdraw("cancelled")
            call.end(error=error)
            raise

    def settle(self) -> None:
        reason = cast("Objection", self.objection).reason
        if self.decision is None:
            self._withdraw("pending")
            self.refuse(ApprovalRequired, f"a person must approve it first ({reason})")
        self._call.record(approval_result="approved", approved_by=self.decision.by)
        if not self.decision.approved:
            self._withdraw("rejected")
            self.refuse(PolicyDenied, f"a person rejected it ({reason})")

    def _withdraw(self, approval_result: str) -> None:
        self._call.record(approval_result=approval_result)
        if self._account:
            with ledger.lock:
                self._account.calls[self._call.name] -= 1
                del self._account.running[self._call.identity["step_id"]]

    def refuse(
        self, kind: type[PolicyDenied], reason: str, cause: Exception | None = None
    ) -> NoReturn:
        tool, rule = self._call.name, cast("Objection", self.objection).rule
        message = f"{tool} was not run: {reason}. [policy rule {rule}]"
        error = kind(message, tool=tool, rule=rule, reason=reason, version=self._version)
        self._call.end(error=error)
        raise error from cause
