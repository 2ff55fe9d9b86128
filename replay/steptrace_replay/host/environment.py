"""The environment variables of the agent's process."""

import os
import re
from collections.abc import Sequence

from steptrace.recording.runtime import IN_REPLAY
from steptrace_analysis.settings.schema import Settings

_SET = {
    IN_REPLAY: "1",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
    # The agent's own telemetry would file the run under production. Without bubblewrap, nothing
    # would stop an exporter that uses gRPC.
    "OTEL_SDK_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "LANGFUSE_TRACING_ENABLED": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    **{f"{name}_TRACING{v}": "false" for name in ("LANGSMITH", "LANGCHAIN") for v in ("", "_V2")},
}
_TOKEN = re.compile(r"STEPTRACE_(\w+_)?TOKEN")
_MAY_HOLD_ONE = re.compile(r"STEPTRACE_DB|OTEL_EXPORTER_OTLP_(\w+_)?HEADERS")
_SHORTEST_TOKEN = 8
"""A shorter one could be part of any value by chance."""


def agent_environment(import_path: Sequence[str], settings: Settings | None) -> dict[str, str]:
    """This process's, without the server's tokens under any name."""
    tokens = {value.strip() for name, value in os.environ.items() if _TOKEN.fullmatch(name)}
    for _, secrets in settings.tokens if settings else ():
        tokens.update(secret.get_secret_value() for secret in secrets)
    kept = {
        name: value
        for name, value in os.environ.items()
        if not (_TOKEN.fullmatch(name) or _MAY_HOLD_ONE.fullmatch(name))
        and not any(token in value for token in tokens if len(token) >= _SHORTEST_TOKEN)
    }
    return kept | _SET | ({"PYTHONPATH": os.pathsep.join(import_path)} if import_path else {})
