"""What a model call cost: the sender's figure, a custom price, or the genai-prices list."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

from steptrace.event import Step
from steptrace.times import from_iso
from steptrace_analysis.calls import has_usage
from steptrace_analysis.settings import Price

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


def cache_savings(step: Step, custom: Sequence[Price]) -> float | None:
    """What cache reads saved at list prices, less what cache writes cost extra."""
    cached, written = step.get("cached_input_tokens", 0), step.get("cache_write_tokens", 0)
    rates = rates_for(step, custom) if cached or written else None
    if rates is None:
        return None
    saved = cached * (rates.input - rates.cached_input)
    return (saved - written * (rates.cache_write - rates.input)) / 1e6


def list_cost(step: Step, custom: Sequence[Price]) -> float | None:
    """The price of a call's tokens at the time of the call, if both are known."""
    rates = rates_for(step, custom) if has_usage(step) else None
    return rates.cost(step) if rates else None


def rates_for(step: Step, custom: Sequence[Price]) -> Rates | None:
    names = [name for name in (step.get("model"), step.get("request_model")) if name]
    tiers = tiers_for(names, step.get("provider", ""), from_iso(step["started_at"]), custom)
    return next((rates for above, rates in tiers if step.get("input_tokens", 0) > above), None)


def tiers_for(
    names: Sequence[str], provider: str, when: datetime, custom: Sequence[Price]
) -> list[tuple[int, Rates]]:
    """Rates with the input size above which they hold, highest first; none for an unknown model.

    Custom prices come first, and match any of the names, since a requested one is often an alias.
    The built-in list is asked only about the first, the model that answered.
    """
    provider = provider.lower()
    for name in names if custom else ():
        if rates := _custom_rates(name.lower(), provider, when, custom):
            return [(-1, rates)]
    model = _listed_model(names[0].lower(), provider) if names else None
    return _tiers_of(model.get_prices(when)) if model else []


def _custom_rates(
    name: str, provider: str, when: datetime, custom: Sequence[Price]
) -> Rates | None:
    """The latest price in force, and of several such the one written last."""
    matches = [
        price
        for price in reversed(custom)
        if fnmatchcase(name, price.model.lower().replace("[", "[[]"))
        and (price.provider is None or price.provider.lower() == provider)
        and (price.since is None or price.since <= when.date())
    ]
    if not matches:
        return None
    price = max(matches, key=lambda match: match.since or date.min)
    return Rates(
        input=price.input,
        output=price.output,
        cached_input=price.input if price.cached_input is None else price.cached_input,
        cache_write=price.input if price.cache_write is None else price.cache_write,
        reasoning=price.output,
    )


@lru_cache(maxsize=4096)
def _listed_model(name: str, provider: str) -> ModelInfo | None:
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
_tiers: dict[int, tuple[ModelPrice, list[tuple[int, Rates]]]] = {}


def _tiers_of(price: ModelPrice) -> list[tuple[int, Rates]]:
    if id(price) not in _tiers:
        tiered = [rate for rate in vars(price).values() if isinstance(rate, TieredPrices)]
        starts = {-1} | {tier.start for rate in tiered for tier in rate.tiers}
        tiers = [(start, _rates_above(price, start)) for start in sorted(starts, reverse=True)]
        _tiers[id(price)] = price, tiers if price.input_mtok is not None else []
    return _tiers[id(price)][1]


def _rates_above(price: ModelPrice, input_tokens: int) -> Rates:
    def rate(listed: Decimal | TieredPrices | None, default: float) -> float:
        if isinstance(listed, TieredPrices):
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
