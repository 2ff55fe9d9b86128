import random
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from steptrace.times import to_iso
from steptrace_analysis.settings.schema import Settings
from steptrace_analysis.tasks.build import build_task

WHEN = "2026-11-05T09:00:00.000000Z"


def cost(prices=(), **fields):
    step = {"task_id": "t", "step_id": "s", "kind": "model", "started_at": WHEN, **fields}
    return build_task("t", [step], settings=Settings(prices=prices))["cost_usd"]


def test_only_uncached_input_costs_the_full_price():
    paid = cost(model="gpt-4.1", input_tokens=17_903, cached_input_tokens=17_817, output_tokens=0)
    assert paid == pytest.approx((86 * 2 + 17_817 * 0.5) / 1e6)


def test_reasoning_is_part_of_the_output():
    paid = cost(model="gpt-4.1", input_tokens=0, output_tokens=500, reasoning_tokens=400)
    assert paid == pytest.approx(500 * 8 / 1e6)


def test_an_input_count_that_leaves_out_the_cache_is_corrected():
    assert cost(model="gpt-4.1", input_tokens=86, cached_input_tokens=17_817) == cost(
        model="gpt-4.1", input_tokens=17_903, cached_input_tokens=17_817
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"model": "our-own-model"},
        {"model": "deepseek-chat", "provider": "ollama"},
        {"model": "ft:gpt-4.1:acme::x1", "request_model": "gpt-4.1"},
        {},
    ],
)
def test_a_model_in_no_list_is_unpriced(fields):
    assert cost(input_tokens=10, output_tokens=10, **fields) is None


@pytest.mark.parametrize(
    "fields",
    [
        {"model": "deepseek-chat", "provider": "openai"},
        {"model": "openai/gpt-4o"},
        {"model": "grok-3", "provider": "x_ai"},
        {"model": "models/gemini-2.5-pro", "provider": "gcp.gemini"},
        {"request_model": "GPT-4o", "provider": "azure.ai.openai"},
    ],
)
def test_usual_spellings_find_their_price(fields):
    assert cost(input_tokens=10, output_tokens=10, **fields) > 0


def test_the_senders_figure_wins_when_above_zero():
    assert cost(model="gpt-4.1", input_tokens=10**6, cost_usd=0.25) == 0.25
    assert cost(model="gpt-4.1", input_tokens=10**6, cost_usd=0.0) == 2


def test_the_custom_price_in_force_at_the_time_of_the_call_wins():
    prices = [
        {"model": "GPT-4*", "input": 1, "output": 0},
        {"model": "gpt-4.1", "input": 3, "output": 0, "since": "2026-11-05"},
        {"model": "gpt-4.1", "input": 5, "output": 0, "since": "2026-11-06"},
        {"model": "gpt-4.1", "input": 7, "output": 0, "since": "2026-11-05", "provider": "x"},
    ]
    assert cost(prices, model="gpt-4.1", input_tokens=10**6) == 3
    assert cost(prices, model="gpt-4o", input_tokens=10**6) == 1


def test_bulk_rates_agree_with_the_library_on_dates_tiers_and_caches():
    rng = random.Random(1)
    vendors = ("anthropic", "openai", "google", "deepseek", "perplexity", "x-ai")
    models = [(p.id, m.id) for p in get_snapshot().providers if p.id in vendors for m in p.models]
    compared = 0
    for provider, model in models * 2:
        when = datetime(
            rng.choice([2025, 2026]), rng.randint(1, 12), 9, rng.randrange(24), tzinfo=UTC
        )
        tokens = rng.choice([1000, 200_000, 200_001, 600_000])
        ours = cost(
            provider=provider,
            model=model,
            started_at=to_iso(when),
            input_tokens=tokens,
            cached_input_tokens=300,
            cache_write_tokens=200,
            output_tokens=90,
            reasoning_tokens=40,
        )
        if ours is not None:
            usage = Usage(
                input_tokens=tokens,
                cache_read_tokens=300,
                cache_write_tokens=200,
                output_tokens=90,
                output_reasoning_tokens=40,
            )
            theirs = calc_price(usage, model, provider_id=provider, genai_request_timestamp=when)
            assert ours == pytest.approx(float(theirs.total_price)), (model, when, tokens)
            compared += 1
    assert compared > len(models)
