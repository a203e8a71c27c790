"""Converts token counts to US dollars, at a configured price or a list price."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from avdc_schema.errors import UsageError
from generation.chat.types import Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

    from generation.chat.settings import PriceSettings

PriceFunction = Callable[[Usage], float]
AUDIO_TOKENS_PER_SECOND = 32

_HOSTED_ONLY_PATTERN = re.compile(r"gpt-(?!oss|2|j|neo)|gemini-|claude-|o[134](-|$)")
_VENDOR_PREFIX_PATTERN = re.compile(r"^(.*/)?([a-z]+\.)*")


def create_price_function(price: PriceSettings) -> PriceFunction | None:
    """Return the function for a configured `price`, or None if all its rates are 0."""
    return partial(_compute_configured_cost, price) if any(dict(price).values()) else None


def find_list_price(model_id: str, url: str) -> PriceFunction | None:
    """Return the `genai-prices` price of `model_id` at the API `url`, or None if it is not listed."""
    price_keys: list[tuple[str, str | None]] = [(model_id, url)]
    # Gateways prefix the vendor ("google/gemini-3.8-flash"), and their listed price can lag behind the vendor's.
    if is_hosted_only(model_id):
        price_keys.append((_remove_vendor_prefix(model_id), None))
    # Both keys usually find one entry, and each calculation takes 0.15 ms.
    keys = list({entry_id: key for key in price_keys if (entry_id := _find_list_entry(*key))}.values())
    return (lambda usage: float(max(_calculate_list_price(*key, usage).total_price for key in keys))) if keys else None


def is_hosted_only(model_id: str) -> bool:
    """Return whether the model's weights are closed, so that a loopback URL can only be a gateway to a paid API."""
    return bool(_HOSTED_ONLY_PATTERN.match(_remove_vendor_prefix(model_id)))


def build_unknown_price_error(name: str, advice: str = "Check its name") -> UsageError:
    return UsageError(
        f"The price of {name} is not known, so the spending cap cannot be enforced. {advice}; or set its dollars per "
        f'million tokens (0 if it is free) in avhub.toml, under [services.models."{name}"]: '
        "price = {input = 1, output = 5}"
    )


def _remove_vendor_prefix(model_id: str) -> str:
    return _VENDOR_PREFIX_PATTERN.sub("", model_id.lower())


def _compute_configured_cost(price: PriceSettings, usage: Usage) -> float:
    usage = _normalize_usage(usage)
    uncached_audio_tokens = usage.audio_tokens - usage.cached_audio_tokens
    cost_micro_usd = (
        (usage.input_tokens - usage.cached_tokens - uncached_audio_tokens) * price.input
        + usage.cached_tokens * (price.input if price.cached is None else price.cached)
        + uncached_audio_tokens * (price.input if price.audio is None else price.audio)
        + usage.output_tokens * price.output
    )
    return cost_micro_usd / (2e6 if usage.half_price else 1e6)


@cache
def _find_list_entry(model_id: str, url: str | None) -> tuple[str, str] | None:
    """Return the provider id and model id of the price list's entry, or None if there is none."""
    try:
        price = _calculate_list_price(model_id, url, Usage(1, 1))
    except LookupError:
        return None
    return price.provider.id, price.model.id


def _calculate_list_price(model_id: str, url: str | None, usage: Usage) -> PriceCalculation:
    import genai_prices

    usage = _normalize_usage(usage)
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        input_audio_tokens=usage.audio_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_audio_read_tokens=usage.cached_audio_tokens,
    )
    # The list lacks flex rates for some models. Google's flex and batch rates are equal.
    context = {"processing": "batch"} if usage.half_price else None
    return genai_prices.calc_price(counts, model_id, provider_api_url=url, price_context=context)


def _normalize_usage(usage: Usage) -> Usage:
    """Resolve contradictory token counts from a server to the interpretation with the higher cost."""
    audio_tokens = min(usage.audio_tokens, usage.input_tokens)
    cached_audio_tokens = min(usage.cached_audio_tokens, usage.cached_tokens, audio_tokens)
    cached_tokens = min(usage.cached_tokens, usage.input_tokens - audio_tokens + cached_audio_tokens)
    return replace(
        usage, audio_tokens=audio_tokens, cached_tokens=cached_tokens, cached_audio_tokens=cached_audio_tokens
    )
