"""Brings token counts and provider names to the step event's meaning."""

from typing import Any

from steptrace_collector.conventions.span import Span

_TOTAL_KEYS = (
    "gen_ai.usage.total_tokens",
    "llm.usage.total_tokens",
    "llm.token_count.total",
    "ai.usage.totalTokens",
)
_PROVIDERS = {
    "gemini": "gcp.gemini",
    "vertex_ai": "gcp.vertex_ai",
    "vertexai": "gcp.vertex_ai",
    "az.ai.openai": "azure.ai.openai",
    "az.ai.inference": "azure.ai.inference",
    "xai": "x_ai",
    "mistralai": "mistral_ai",
    "amazon-bedrock": "aws.bedrock",
}
# The Vercel AI SDK adds the API's name to the provider's.
_API_SUFFIXES = (".chat", ".responses", ".messages", ".completion", ".embedding", ".generative-ai")


def settle_usage(span: Span) -> None:
    """Input includes cached tokens and output includes reasoning, but some senders leave them out.

    A part that exceeds its whole shows this, and so does a total that only adds up with the part.
    """
    step = span.step
    if provider := step.get("provider", "").lower():
        if provider.endswith(_API_SUFFIXES):
            provider = provider.rpartition(".")[0]
        step["provider"] = _PROVIDERS.get(provider, provider)
    cached = step.get("cached_input_tokens", 0) + step.get("cache_write_tokens", 0)
    reasoning = step.get("reasoning_tokens", 0)
    if not (cached or reasoning):
        return
    total = next((span.attributes[key] for key in _TOTAL_KEYS if key in span.attributes), None)
    stated = step.get("input_tokens", 0) + step.get("output_tokens", 0)
    missing = total - stated if isinstance(total, int) else None
    for field, part in (("input_tokens", cached), ("output_tokens", reasoning)):
        if part and field in step and (part > step[field] or missing in (part, cached + reasoning)):
            _add(step, span.attributes, field, part)


def _add(step: dict[str, Any], attributes: dict[str, Any], field: str, part: int) -> None:
    attributes[f"stated.{field}"] = step[field]
    step[field] += part
    step.setdefault("derived", []).append(field)
