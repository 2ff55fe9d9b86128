"""What a model call cost: the sender's figure, a custom price, or the genai-prices list."""

from collections.abc import Sequence
from datetime import date, datetime
from fnmatch import fnmatchcase

from steptrace.event import Step
from steptrace.event.facts import has_usage
from steptrace.prices import Rates, Tiers, listed_tiers, rates_in
from steptrace.times import from_iso
from steptrace_analysis.settings.schema import Price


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
    return rates_in(tiers, step)


def tiers_for(
    names: Sequence[str], provider: str, when: datetime, custom: Sequence[Price]
) -> Tiers:
    """Custom prices come first, and match any name, since a requested one is often an alias.

    The built-in list is asked only about the first, the model that answered.
    """
    provider = provider.lower()
    for name in names if custom else ():
        if rates := _custom_rates(name.lower(), provider, when, custom):
            return [(-1, rates)]
    return listed_tiers(names[0], provider, when) if names else []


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
