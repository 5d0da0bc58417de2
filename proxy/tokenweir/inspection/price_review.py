"""Warnings about the prices in a configuration."""

from collections.abc import Iterator

from tokenweir.catalog import Model
from tokenweir.catalog.advice import price_line
from tokenweir.catalog.cache_ratios import with_usual_cache_rates
from tokenweir.config import Config, ModelFacts
from tokenweir.planning.targets import Router


def price_warnings(config: Config, router: Router) -> Iterator[tuple[str, str]]:
    """The field and the text of each."""
    if "url" in config.prices.model_fields_set and not config.prices.refresh:
        yield "prices.url", "is never fetched. Set prices.refresh too, such as refresh: 24h."
    for key, settings in config.models.items():
        yield from _omitted_cache_rates(f"models.{key}", settings, router.catalog.model(key))
        for position, target in enumerate(settings.targets):
            model = router.catalog.model(key, None, position)
            yield from _omitted_cache_rates(f"models.{key}.targets[{position}]", target, model)


def _omitted_cache_rates(field: str, facts: ModelFacts, model: Model) -> Iterator[tuple[str, str]]:
    given = facts.usd_per_million_tokens
    if given is None or not given.input or given.output is None:  # free, or an embedding model
        return
    usual = with_usual_cache_rates(given, model.generation, model.provider)
    # Few of OpenAI's models bill their cache writes, but every Claude does.
    needed = ("cache_read", "cache_write", "cache_write_1h") if usual.cache_write_1h else ("cache_read",)
    if omitted := [kind for kind in needed if getattr(given, kind) != getattr(usual, kind)]:
        yield (
            field,
            f"has no rate for {', '.join(omitted)}, so cached tokens will not be charged as its maker bills "
            f"them. By the maker's usual ratios, write `{price_line(usual)}`.",
        )
