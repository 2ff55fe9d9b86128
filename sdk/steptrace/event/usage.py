"""Model name and token counts from OpenAI- and Anthropic-shaped responses, already as JSON."""

from typing import Any


def read_usage(response: Any) -> dict[str, Any]:
    """The step fields that a response states. For a stream, pass the list of its chunks."""
    fields: dict[str, Any] = {}
    usage: dict[str, Any] = {}
    for chunk in response if isinstance(response, list) else [response]:
        if not isinstance(chunk, dict):
            continue
        # Stream events wrap the response: Anthropic's as "message", OpenAI's as "response".
        for part in (chunk.get("message"), chunk.get("response"), chunk):
            if not isinstance(part, dict):
                continue
            if isinstance(part.get("model"), str) and part["model"]:
                fields["model"] = part["model"]
                if isinstance(part.get("id"), str):
                    fields["response_id"] = part["id"]
            if isinstance(part.get("usage"), dict):
                usage |= {key: value for key, value in part["usage"].items() if value is not None}
    return fields | _tokens(usage)


def _tokens(usage: dict[str, Any]) -> dict[str, int]:
    cache_read = _count(usage, "cache_read_input_tokens")
    cache_write = _count(usage, "cache_creation_input_tokens")
    total_input = _count(usage, "prompt_tokens")
    if total_input is None and (stated := _count(usage, "input_tokens")) is not None:
        # Only Anthropic has these two counts, and its input count leaves them out.
        total_input = stated + (cache_read or 0) + (cache_write or 0)
    into = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    out = usage.get("completion_tokens_details") or usage.get("output_tokens_details")
    counts = {
        "input_tokens": [total_input],
        "cached_input_tokens": [
            cache_read,
            _count(into, "cached_tokens"),
            _count(usage, "prompt_cache_hit_tokens"),
        ],
        "cache_write_tokens": [cache_write, _count(into, "cache_write_tokens")],
        "output_tokens": [_count(usage, "completion_tokens"), _count(usage, "output_tokens")],
        "reasoning_tokens": [_count(out, "reasoning_tokens")],
    }
    return {
        field: known[0]
        for field, spellings in counts.items()
        if (known := [count for count in spellings if count is not None])
    }


def _count(source: Any, key: str) -> int | None:
    value = source.get(key) if isinstance(source, dict) else None
    return value if type(value) is int and value >= 0 else None
