"""The usage report in FOCUS 1.2, the FinOps Foundation's format for cost and usage, as CSV."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from tokenweir.budgets.periods import format_instant, span_of, to_datetime
from tokenweir.budgets.usage_report import TAG_PREFIX, UsageReport, as_text, csv_lines, in_pieces
from tokenweir.catalog import families
from tokenweir.catalog.catalog import Catalog
from tokenweir.config import Config
from tokenweir.jsoncodec import compact
from tokenweir.money import format_usd
from tokenweir.store.entries import TOTAL_COLUMNS
from tokenweir.store.ledger import DIMENSIONS, Totals

_TOKENS = ("uncached_input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
_COUNTS = tuple(column for column in TOTAL_COLUMNS if column != "cost_nano_usd")
_OWN_DIMENSIONS = ("key", "organization", "user", "session")
_FOCUS_COLUMNS = (
    *("BilledCost", "BillingAccountId", "BillingAccountName", "BillingCurrency"),
    *("BillingPeriodEnd", "BillingPeriodStart"),
    *("ChargeCategory", "ChargeClass", "ChargeDescription", "ChargeFrequency"),
    *("ChargePeriodEnd", "ChargePeriodStart"),
    "CommitmentDiscountStatus",  # always null, but the rules for ConsumedQuantity refer to it
    *("ConsumedQuantity", "ConsumedUnit"),
    *("ContractedCost", "EffectiveCost", "InvoiceId", "InvoiceIssuerName", "ListCost"),
    *("PricingQuantity", "PricingUnit", "ProviderName", "PublisherName"),
    *("ServiceCategory", "ServiceName", "ServiceSubcategory", "SubAccountId", "SubAccountName", "Tags"),
)
_CONSTANTS = {
    "BillingCurrency": "USD",
    "ChargeCategory": "Usage",
    "ChargeFrequency": "Usage-Based",
    "ServiceCategory": "AI and Machine Learning",
    "ServiceSubcategory": "Generative AI",
}


def focus_dimensions(by: Sequence[str]) -> tuple[str, ...]:
    """What to group an export by: all that its columns need, and then whatever else was asked for."""
    return tuple(dict.fromkeys((*DIMENSIONS, *by)))


def focus_pieces(report: UsageReport, config: Config, catalog: Catalog) -> Iterator[bytes]:
    """The pieces of the file, for a report that is grouped by `focus_dimensions`. A null is an empty cell."""
    export = _Export(report.by, config, catalog)
    columns = (*_FOCUS_COLUMNS, *map(_own_column, (*_OWN_DIMENSIONS, *_COUNTS)))
    yield csv_lines([columns])
    for rows in in_pieces(report.rows):
        yield csv_lines([cells.get(column) for column in columns] for cells in map(export.cells, rows))


class _Export:
    """Turns totals into FOCUS's cells. What many rows share is worked out once."""

    def __init__(self, by: Sequence[str], config: Config, catalog: Catalog) -> None:
        self._by, self._config, self._catalog = by, config, catalog
        self._zone = ZoneInfo(config.timezone)
        self._periods = functools.lru_cache(maxsize=1024)(self._find_periods)
        self._service = functools.lru_cache(maxsize=1024)(self._find_service)

    def cells(self, row: Totals) -> Mapping[str, str | int | None]:
        names = dict(zip(self._by, row.names, strict=True))
        counts = dict(zip(TOTAL_COLUMNS, row.counts, strict=True))
        team, cost = names["team"], _decimal(format_usd(counts["cost_nano_usd"]))
        names.setdefault("organization", self._config.organization_of_team.get(team, ""))
        tokens = sum(counts[column] for column in _TOKENS)
        quantity, unit = (tokens, "Tokens") if tokens else (counts["requests"], "Requests")
        return {
            **_CONSTANTS,
            **self._periods(names["day"], names.get("hour")),
            **self._service(names["model"], names["upstream"]),
            **dict.fromkeys(("BilledCost", "ContractedCost", "EffectiveCost", "ListCost"), cost),
            **dict.fromkeys(("ConsumedQuantity", "PricingQuantity"), _decimal(str(quantity))),
            **dict.fromkeys(("ConsumedUnit", "PricingUnit"), unit),
            **dict.fromkeys(("SubAccountId", "SubAccountName"), as_text(team)),
            "Tags": self._tags(names),
            **{_own_column(name): as_text(names.get(name, "")) for name in _OWN_DIMENSIONS},
            **{_own_column(name): counts[name] for name in _COUNTS},
        }

    def _tags(self, names: Mapping[str, str]) -> str | None:
        """The team's labels as they are now, and the tags that the report is grouped by."""
        team = self._config.teams.get(names["team"], self._config.team_defaults)
        tags = {
            dimension.removeprefix(TAG_PREFIX): value
            for dimension, value in names.items()
            if dimension.startswith(TAG_PREFIX) and value
        }
        tags = {**team.labels, **tags}
        # Escaped, a semicolon cannot begin a spreadsheet's cell, and the value is still the caller's.
        return compact(tags).replace(";", r"\u003b") if tags else None

    def _find_periods(self, day: str, hour: str | None) -> Mapping[str, str | None]:
        noon = datetime.combine(date.fromisoformat(day), time(12), self._zone)
        start = datetime.fromisoformat(hour) if hour else noon
        charged = span_of("hour" if hour else "day", start.timestamp(), self._zone)
        billed = span_of("month", noon.timestamp(), self._zone)
        return {
            "BillingPeriodStart": _instant(billed.starts_at),
            "BillingPeriodEnd": _instant(billed.ends_at),
            "ChargePeriodStart": _instant(charged.starts_at),
            "ChargePeriodEnd": _instant(charged.ends_at),
        }

    def _find_service(self, model: str, upstream: str) -> Mapping[str, str]:
        provider = maker = None
        if upstream in self._config.upstreams:
            provider = self._catalog.provider(upstream)
            maker = families.maker(self._catalog.model(model, upstream).generation)
        model, upstream = model or "other", upstream or "other"  # these columns take no null
        host = _provider_name(provider) if provider else upstream
        cells = {
            **dict.fromkeys(("BillingAccountId", "BillingAccountName"), upstream),
            **dict.fromkeys(("InvoiceIssuerName", "ProviderName"), host),
            "PublisherName": _provider_name(maker) if maker else host,
            "ServiceName": model,
            "ChargeDescription": f"Calls to {model} on {upstream}",
        }
        return {column: as_text(text) for column, text in cells.items()}


@functools.cache
def _own_column(name: str) -> str:
    """Such as x_CacheReadTokens."""
    return "x_" + name.title().replace("_", "")


def _decimal(number: str) -> str:
    """With a point, since a reader that guesses a column's type from its first rows would take an integer."""
    return number if "." in number else f"{number}.0"


def _instant(seconds: float) -> str | None:
    return format_instant(to_datetime(seconds))


def _provider_name(provider_id: str) -> str:
    from genai_prices.data import providers  # slow to import, and only an export needs it here

    return next((each.name for each in providers if each.id == provider_id), provider_id)
