"""What a model call cost, for the gate, which cannot wait for the server to say."""

from steptrace.event import Step
from steptrace.guard import guarded, warn_once
from steptrace.times import from_iso


@guarded
def list_price(call: Step) -> float | None:
    """By the genai-prices list, which is the server's too. It never asks the network."""
    model = call.get("model") or call.get("request_model")
    if not model or not ("input_tokens" in call or "output_tokens" in call):
        return None
    try:
        from genai_prices import Usage, calc_price
    except ImportError:
        warn_once("prices", "max_cost_usd needs prices; pip install 'steptrace-sdk[policy]'")
        return None
    usage = Usage(
        input_tokens=call.get("input_tokens"),
        cache_read_tokens=call.get("cached_input_tokens"),
        cache_write_tokens=call.get("cache_write_tokens"),
        output_tokens=call.get("output_tokens"),
    )
    provider = call.get("provider", "").lower()
    # These two name an API as often as a vendor.
    for provider_id in (provider, None) if provider in ("openai", "anthropic") else (provider,):
        try:
            price = calc_price(
                usage,
                model,
                provider_id=provider_id or None,
                genai_request_timestamp=from_iso(call["started_at"]),
            )
        except LookupError:
            continue
        return float(price.total_price)
    return None
