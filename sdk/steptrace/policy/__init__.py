"""Check ``@tool`` calls against a policy file before they run."""

from steptrace.policy.approval import Approval, ApprovalRequest
from steptrace.policy.errors import ApprovalRequired, PolicyDenied
from steptrace.policy.gate import enforce

__all__ = ["Approval", "ApprovalRequest", "ApprovalRequired", "PolicyDenied", "enforce"]
