"""`tokenweir models`: what is known of a model, and where each fact came from."""

from datetime import UTC, datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenweir.cli.terminal import (
    MODEL_SECTIONS,
    ConfigOption,
    JsonOption,
    print_json,
    print_table,
    printable,
    read_config,
)
from tokenweir.errors import ConfigError

if TYPE_CHECKING:
    from tokenweir.catalog import Catalog, Model
    from tokenweir.catalog.schedule import Variation
    from tokenweir.config import Config

Report = dict[str, Any]

_FACTS = (
    "tokenizer",
    "context_window",
    "max_input_tokens",
    "max_output_tokens",
    "margin_percent",
    "reasoning",
)
# Each is shown where it differs from the wider kind.
_SPECIAL_RATES = {
    "cache_read": "input",
    "cache_write": "input",
    "cache_write_1h": "cache_write",
    "input_audio": "input",
    "input_image": "input",
    "input_video": "input",
    "cache_read_audio": "cache_read",
    "cache_read_image": "cache_read",
    "reasoning": "output",
    "output_audio": "output",
    "output_image": "output",
    "output_video": "output",
}
# Each unit of a rate card: its name in `usd_per_unit`, and how many of it that name stands for.
_UNITS = {
    "images": ("image", 1),
    "audio_seconds": ("audio_minute", 60),
    "characters": ("million_characters", 10**6),
    "searches": ("search", 1),
    "text_messages": ("text_message", 1),
}


def models(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Models to explain, or globs such as 'claude-*' to list."),
    ] = None,
    upstream: Annotated[str | None, typer.Option(help="As served by this upstream.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List models, or explain one: tokenizer, limits, prices and where each came from.

    Exits 1 if nothing is known of a NAME.
    """
    from tokenweir.catalog.entries import is_glob
    from tokenweir.planning.targets import Router

    loaded = read_config(config, MODEL_SECTIONS)
    if upstream is not None and upstream not in loaded.upstreams:
        raise ConfigError(f"there is no upstream {upstream}; there are {', '.join(loaded.upstreams)}")
    router = Router(loaded)
    listed = _listed_names(loaded, router.catalog, upstream)
    chosen: list[str] = []
    for name in names or ["*"]:
        chosen += [each for each in listed if fnmatchcase(each.lower(), name.lower())] or [name]
    now = datetime.now(UTC)
    reports = [
        _report(model, now)
        for name in dict.fromkeys(chosen)
        for model in ([router.catalog.model(name, upstream)] if upstream else router.usual_models(name))
    ]
    if as_json:
        print_json({"models": reports})
    elif not names or any(map(is_glob, names)):
        _print_list(reports)
    else:
        for report in reports:
            _print_explanation(report, listed)
    if names and not all(report["known"] for report in reports):
        raise typer.Exit(1)


def _listed_names(config: "Config", catalog: "Catalog", upstream: str | None) -> list[str]:
    """The configured models, then the catalogue's for the big three makers and the upstreams' providers."""
    providers = {"openai", "anthropic", "google", *map(catalog.provider, config.upstreams)}
    if upstream and catalog.provider(upstream) in {provider for provider, _ in catalog.published_names()}:
        providers = {catalog.provider(upstream), "anthropic" if config.upstreams[upstream].cloud else None}
    published = [name for provider, name in catalog.published_names() if provider in providers]
    return list(dict.fromkeys([*config.models, *published]))


def _report(model: "Model", at: datetime) -> Report:
    from tokenweir.catalog.schedule import PriceSchedule

    variations = model.prices.variations(at) if isinstance(model.prices, PriceSchedule) else []
    standard, *others = [_prices(variation, model) for variation in variations] or [{}]
    by_unit = (
        model.unit_prices.variations(at)[0].card.units if isinstance(model.unit_prices, PriceSchedule) else ()
    )
    is_assumed = model.prices is not None and model.prices.basis == "assumed"
    return {
        "name": model.name,
        "known": len(model.sources) > is_assumed,
        "label": model.label,
        "base_name": model.base_name,
        "upstream": model.upstream,
        "provider": model.provider,
        "scope": model.scope,
        **{fact: getattr(model, fact) for fact in _FACTS},
        "cap_must_fit_window": model.cap_must_fit_window,
        "binds_thinking": model.binds_thinking,
        "usd_per_million_tokens": standard.get("usd_per_million_tokens"),
        "usd_each": standard.get("usd_each"),
        "usd_per_unit": {
            _UNITS[unit][0]: _plain(round(rate * _UNITS[unit][1]) / Decimal(10**9)) for unit, rate in by_unit
        }
        or None,
        "price_factors": standard.get("factors", []),
        "other_prices": others,
        "sources": dict(model.sources),
    }


def _prices(variation: "Variation", model: "Model") -> Report:
    card = variation.card
    special = [kind for kind, wider in _SPECIAL_RATES.items() if getattr(card, kind) != getattr(card, wider)]
    if model.generation.family == "openai" and card.cache_write_12h != card.cache_write:
        special.append("cache_write_12h")  # no other maker has it
    conditions = [f"{key} {value}" for key, value in variation.context]
    if variation.above_input_tokens is not None:
        conditions.append(f"over {variation.above_input_tokens:,} input tokens")
    return {
        "when": ", ".join(conditions),
        "usd_per_million_tokens": {
            kind: _plain(getattr(card, kind) / 10**3) for kind in ("input", "output", *special)
        },
        "usd_each": {
            kind: _plain(nano_usd / 10**9)
            for kind in ("request", "web_search", "file_search")
            if (nano_usd := getattr(card, kind))
        },
        "factors": [
            {"name": factor.name, "multiplier": _plain(factor.multiplier), "source": factor.source}
            for factor in variation.factors
        ],
    }


def _plain(amount: Decimal) -> str:
    return f"{amount.normalize():f}"


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{kind} {amount}" for kind, amount in value.items())
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _print_list(reports: list[Report]) -> None:
    fields = ("name", "upstream", "tokenizer", "context_window", "max_input_tokens", "max_output_tokens")
    rows = [
        [_shown(report[field]) for field in fields]
        + [_shown((report["usd_per_million_tokens"] or {}).get(kind)) for kind in ("input", "output")]
        for report in reports
    ]
    print_table(("Model", "Upstream", "Tokenizer", "Window", "Max in", "Max out", "$/M in", "$/M out"), rows)


def _print_explanation(report: Report, listed: list[str]) -> None:
    from tokenweir.config.problems import suggestion

    name, sources = report["name"], report["sources"]
    if not report["known"]:
        print(printable(f"Nothing is known of {name}{suggestion(name, listed) or '.'}"))
        if prices := report["usd_per_million_tokens"]:
            print(f"It is charged at prices.unknown_model, for a million tokens: {_shown(prices)}.")
        print("Its calls are forwarded and their tokens metered. Describe it under `models:` to add more.\n")
        return
    served = f" on upstream {report['upstream']}" if report["upstream"] else ""
    scope = f" ({report['scope']})" if report["scope"] else ""
    print(printable(f"{name}{served}{scope}; in metrics: {report['label']}"))
    rows = [(fact, _shown(report[fact]), sources.get(fact, "")) for fact in _FACTS]
    print_table(("Fact", "Value", "Source"), rows + _price_rows(report))
    print()


def _price_rows(report: Report) -> list[tuple[str, str, str]]:
    always = report["price_factors"]
    source = "; ".join([report["sources"].get("prices", ""), *map(_factor_text, always)])
    rows = [("usd_per_million_tokens", _shown(report["usd_per_million_tokens"]), source)]
    for each in report["other_prices"]:
        source = "; ".join(_factor_text(factor) for factor in each["factors"] if factor not in always)
        fees = {} if each["usd_each"] == report["usd_each"] else each["usd_each"]
        rows.append((f"  {each['when']}", _shown(fees or each["usd_per_million_tokens"]), source))
    if report["usd_each"]:
        rows.append(("usd_each", _shown(report["usd_each"]), ""))
    if report["usd_per_unit"]:
        rows.append(("usd_per_unit", _shown(report["usd_per_unit"]), report["sources"]["unit_prices"]))
    return rows


def _factor_text(factor: Report) -> str:
    return f"{factor['name']} x{factor['multiplier']}: {factor['source']}"
