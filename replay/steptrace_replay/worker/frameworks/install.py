"""Which module's import brings on which substitute."""

from collections.abc import Callable
from typing import Any

from steptrace.patching import Patch, after_import
from steptrace_replay.worker.frameworks import (
    adk,
    agent_framework,
    langchain_tools,
    langgraph_runs,
    mcp_client,
    openai_agents_runs,
    openai_agents_tools,
    pydantic_ai_tools,
    strands,
)

_PATCHES: dict[str, Patch] = {
    "pydantic_ai": pydantic_ai_tools.patch,
    "agents.tool": openai_agents_tools.patch,
    "agents.handoffs": openai_agents_tools.patch_handoffs,
    "agents.run": openai_agents_runs.patch,
    "langchain_core.tools.base": langchain_tools.patch,
    "langgraph.checkpoint.base": langgraph_runs.patch_savers,
    "langgraph.pregel": langgraph_runs.patch,
    "google.adk.tools.base_tool": adk.patch_tools,
    "google.adk.tools.base_toolset": adk.patch_toolsets,
    "google.adk.runners": adk.patch_runners,
    "strands.types.tools": strands.patch_tools,
    "strands.agent.agent": strands.patch_agents,
    "agent_framework": agent_framework.patch,
}


def hook_frameworks(on_hooked: Callable[[], None]) -> None:
    def telling(patch: Patch) -> Patch:
        def apply(module: Any) -> None:
            patch(module)
            on_hooked()

        return apply

    after_import(
        {name: telling(patch) for name, patch in _PATCHES.items()}
        | dict.fromkeys(mcp_client.MODULES, mcp_client.patch)
    )
