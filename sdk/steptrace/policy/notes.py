"""The ``attributes`` in which the SDK keeps what only a policy needs."""

CALL_OFFSET_MS = "steptrace.call_offset_ms"
"""How long after the start of a decision the tool that shares its step was called."""
SHADOW = "steptrace.policy_shadow"
"""The step's policy result was only recorded, and stopped nothing."""
