"""What ``group_by`` takes: a field of the task, or a prefix followed by a name of the user's."""

from typing import Annotated, get_args

from pydantic import WithJsonSchema

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.periods import Period

SCORE_PREFIX = "score."

_FIELDS = (
    *get_args(Period),
    *("outcome", "step_count", "project", "goal", "agent_id", "version", "model"),
    *("policy_version", "user_id", "case_id"),
)
_PREFIXES = (SCORE_PREFIX,)
CHOICES = (*_FIELDS, *(f"{prefix}NAME" for prefix in _PREFIXES))

_NAMED = [
    {"type": "string", "title": f"{prefix}NAME", "pattern": f"^{prefix[:-1]}[.].+"}
    for prefix in _PREFIXES
]
GroupBy = Annotated[
    str, WithJsonSchema({"anyOf": [{"type": "string", "enum": list(_FIELDS)}, *_NAMED]})
]


def check_group_by(group_by: str) -> None:
    if group_by not in _FIELDS and (not group_by.startswith(_PREFIXES) or group_by in _PREFIXES):
        raise BadInputError(f"group_by is {group_by[:80]!r}: use one of {', '.join(CHOICES)}")
