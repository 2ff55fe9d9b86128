"""What a gated tool raises in place of running."""


class PolicyDenied(Exception):
    """The tool did not run. The message is written to be passed on to the model."""

    def __init__(
        self, message: str, *, tool: str = "", rule: str = "", reason: str = "", version: str = ""
    ) -> None:
        super().__init__(message)
        self.code = "POLICY_DENIED"
        self.tool, self.rule, self.reason, self.version = tool, rule, reason, version


class ApprovalRequired(PolicyDenied):
    """A person must approve the call, and none has decided yet."""

    def __init__(self, message: str, **facts: str) -> None:
        super().__init__(message, **facts)
        self.code = "APPROVAL_REQUIRED"
