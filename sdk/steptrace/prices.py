"""Prices by the genai-prices list, the same for the gate and the server. It asks no network.

The list is an extra of the SDK, and slow to load, so it is imported on first use.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from steptrace.event import Step
from steptrace.event.facts import has_usage, model_name
from steptrace.guard import guarded, warn_once
from steptrace.times import from_iso

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

# Senders often name the API they speak, or their framework, instead of the vendor. Any other
# provider that lacks the model stays unpriced: a self-hosted model doesn't cost the vendor's price.
_NOT_A_VENDOR = frozenset({"", "openai", "anthropic", "langchain", "litellm", "gateway", "unknown"})


@dataclass(frozen=True, slots=True)
class Rates:
    """US dollars per million tokens."""

    input: float
    output: float
    cached_input: float
    cache_write: float
    reasoning: float
    per_request_usd: float = 0.0

    def cost(self, step: Step) -> float:
        cached, written = step.get("cached_input_tokens", 0), step.get("cache_write_tokens", 0)
        output = step.get("output_tokens", 0)
        reasoning = min(step.get("reasoning_tokens", 0), output)
        microdollars = (
            max(step.get("input_tokens", 0) - cached - written, 0) * self.input
            + cached * self.cached_input
            + written * self.cache_write
            + (output - reasoning) * self.output
            + reasoning * self.reasoning
        )
        return round(microdollars / 1e6 + self.per_request_usd, 12)


Tiers = Sequence[tuple[int, Rates]]
"""Rates with the input size above which they hold, highest first. Empty for an unknown model."""


def rates_in(tiers: Tiers, call: Step) -> Rates | None:
    return next((rates for above, rates in tiers if call.get("input_tokens", 0) > above), None)


def listed_tiers(model: str, provider: str, when: datetime) -> Tiers:
    listed = _listed_model(model.lower(), provider.lower())
    return _tiers_of(listed.get_prices(when)) if listed else []


@guarded
def list_price(call: Step) -> float | None:
    """What a model call cost, for the gate, which cannot wait for the server to say."""
    if not ((model := model_name(call)) and has_usage(call)):
        return None
    try:
        tiers = listed_tiers(model, call.get("provider", ""), from_iso(call["started_at"]))
    except ImportError:
        warn_once("prices", "max_cost_usd needs prices; pip install 'steptrace-sdk[policy]'")
        return None
    return rates.cost(call) if (rates := rates_in(tiers, call)) else None


@lru_cache(maxsize=4096)
def _listed_model(name: str, provider: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    for model_ref, provider_id in _spellings(name, provider):
        try:
            return get_snapshot().find_provider_model(model_ref, None, provider_id, None)[1]
        except LookupError:
            continue
    return None


def _spellings(name: str, provider: str) -> Iterator[tuple[str, str | None]]:
    name = name.removeprefix("models/")
    family = provider.partition(".")[0]
    for provider_id in (family, provider, family.replace("_", "-")) if provider else ():
        yield name, provider_id
    if family in _NOT_A_VENDOR:
        vendor, slash, rest = name.partition("/")
        yield (rest, vendor) if slash else (name, None)


# `calc_price` takes half a millisecond, so each price is turned into plain floats once. The
# entry keeps its ModelPrice alive, so that the id is never reused.
_tiers: dict[int, tuple["ModelPrice", Tiers]] = {}


def _tiers_of(price: "ModelPrice") -> Tiers:
    if id(price) not in _tiers:
        tiered = [rate for rate in vars(price).values() if hasattr(rate, "tiers")]
        starts = {-1} | {tier.start for rate in tiered for tier in rate.tiers}
        tiers = [(start, _rates_above(price, start)) for start in sorted(starts, reverse=True)]
        _tiers[id(price)] = price, tiers if price.input_mtok is not None else []
    return _tiers[id(price)][1]


def _rates_above(price: "ModelPrice", input_tokens: int) -> Rates:
    def rate(listed: "Decimal | TieredPrices | None", default: float) -> float:
        if not isinstance(listed, Decimal | int | float | None):
            reached = [tier.price for tier in listed.tiers if tier.start <= input_tokens]
            listed = reached[-1] if reached else listed.base
        return default if listed is None else float(listed)

    plain, output = rate(price.input_mtok, 0), rate(price.output_mtok, 0)
    return Rates(
        input=plain,
        output=output,
        cached_input=rate(price.cache_read_mtok, plain),
        cache_write=rate(price.cache_write_mtok, plain),
        reasoning=rate(price.output_reasoning_mtok, output),
        per_request_usd=rate(price.requests_kcount, 0) / 1000,
    )
