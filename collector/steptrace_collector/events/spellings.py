"""Other names for fields and for enumerated values."""

import re
from functools import lru_cache

FIELD_ALIASES = {
    "run_id": "task_id",
    "step": "seq",
    "ts": "started_at",
    "timestamp": "started_at",
    "start_time": "started_at",
    "decision": "selected",
    "event": "kind",
    "context_tokens": "input_tokens",
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "input_args": "tool_args",
    "result_summary": "tool_result",
    "model_thought": "reason_summary",
    "tool": "tool_name",
    "error": "error_message",
    "duration_ms": "latency_ms",
}
"""Where an event has several names for one field, the field's own wins, then the first here."""


def _synonyms(**words: str) -> dict[str, str]:
    return {word: value for value, others in words.items() for word in [value, *others.split()]}


END_EVENTS = ("task_end", "task_ended", "task_finished", "run_end")
NOT_ENDED = frozenset(
    {"running", "in_progress", "continue", "none", "null", "nan", "n/a", "进行中"}
)
"""What senders put in ``terminal`` on the steps before the last."""

KINDS = _synonyms(
    decision="decide plan planning thought reasoning",
    model="model_call llm llm_call chat completion chat_completion generation inference",
    tool="tool_call call_tool tool_use execute_tool tool_execution function function_call",
    approval="approve human_approval approval_request human_review",
    handoff="hand_off handover transfer delegate delegation",
    task=" ".join(["task_start task_started run run_start", *END_EVENTS]),
    message="user_message system_message",
    span="",
)
POLICY_RESULTS = _synonyms(
    allow="allowed permit permitted pass passed ok accept accepted approve approved 允许 通过 放行",
    deny="denied block blocked reject rejected refuse refused forbid forbidden 拒绝 拦截 禁止",
    ask_human="ask ask_human_approval ask_approval human_approval human_review review escalate"
    " needs_approval require_approval requires_approval approval_required 人工审批 人工审核",
)
ORIGINS = _synonyms(
    production="prod live",
    replay="replayed",
    eval="evals evaluation test testing",
)
HOOKS = _synonyms(tool="", model="", observe="")
TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "是", "成功"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0", "否", "失败"], False
)

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[\s_.-]+")


def snake_case(name: str) -> str:
    """``taskId``, ``Task ID`` and ``TASK-ID`` are all ``task_id``."""
    return _snake_case(name) if len(name) <= 64 else name


@lru_cache(maxsize=4096)
def _snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name.strip()).lower()
