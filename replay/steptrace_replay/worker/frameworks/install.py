"""Which module's import brings on which substitute."""

from collections.abc import Callable
from typing import Any

from steptrace.patching import Patch, after_import
from steptrace_replay.worker.frameworks import (
    langchain_tools,
    langgraph_runs,
    openai_agents_runs,
    openai_agents_tools,
    pydantic_ai_tools,
)

_PATCHES: dict[str, Patch] = {
    "pydantic_ai": pydantic_ai_tools.patch,
    "agents.tool": openai_agents_tools.patch,
    "agents.handoffs": openai_agents_tools.patch_handoffs,
    "agents.run": openai_agents_runs.patch,
    "langchain_core.tools.base": langchain_tools.patch,
    "langgraph.checkpoint.base": langgraph_runs.patch_savers,
    "langgraph.pregel": langgraph_runs.patch,
}


def hook_frameworks(on_hooked: Callable[[], None]) -> None:
    def telling(patch: Patch) -> Patch:
        def apply(module: Any) -> None:
            patch(module)
            on_hooked()

        return apply

    after_import({name: telling(patch) for name, patch in _PATCHES.items()})
