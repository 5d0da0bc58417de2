"""Prices a batch's results one by one, and adds them up for each model."""

import asyncio
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tokenweir.apis.batches import BATCH_APIS
from tokenweir.apis.batches.base import Result, Status
from tokenweir.budgets.charges import cache_savings_nano_usd, charge_for
from tokenweir.budgets.demand import Charge
from tokenweir.catalog import Catalog, Model
from tokenweir.catalog.names import LONGEST_NAME, parse_name, undated
from tokenweir.planning.batch_items import batch_context
from tokenweir.server.batches.records import OpenBatch, SubmittedModel
from tokenweir.server.batches.replies import ReplyReader
from tokenweir.telemetry.record import Spend
from tokenweir.token_costs import TokenCosts, estimate_token_costs
from tokenweir.usage import Usage

_RESULTS_PER_TURN = 4  # of the event loop, of which another call needs about ten
_MOST_MODELS = 500
_TOTALS = ("uncached_input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")


@dataclass(slots=True)
class ModelTotal:
    """What a batch's items have used of one model, and cost."""

    model: Model
    items: int = 0
    usage: Usage = field(default_factory=Usage)
    cost_nano_usd: int = 0
    cache_savings_nano_usd: int = 0
    estimated: bool = False
    is_priced: bool = True
    token_costs: TokenCosts = field(default_factory=TokenCosts)

    def add(self, charge: Charge, cache_savings_nano_usd: int, token_costs: TokenCosts, times: int) -> None:
        """Adds this many items with the same charge."""
        for name in _TOTALS:
            setattr(self.usage, name, getattr(self.usage, name) + getattr(charge.usage, name) * times)
        self.items += times
        self.cost_nano_usd += charge.cost_nano_usd * times
        self.cache_savings_nano_usd += cache_savings_nano_usd * times
        self.token_costs = TokenCosts(
            *(old + new * times for old, new in zip(self.token_costs, token_costs, strict=True))
        )
        self.estimated |= charge.estimated
        self.is_priced &= charge.is_priced

    @property
    def charge(self) -> Charge:
        return Charge(self.usage, self.cost_nano_usd, self.estimated, self.is_priced, requests=self.items)

    @property
    def spend(self) -> Spend:
        return Spend(
            self.usage,
            self.cost_nano_usd,
            self.estimated,
            self.cache_savings_nano_usd,
            None,
            self.is_priced,
            self.token_costs,
        )


class Tally:
    """The bill of one batch. Each item has its own price, since a long prompt can have a higher rate."""

    def __init__(self, batch: OpenBatch, catalog: Catalog) -> None:
        self.batch = batch
        self.items = 0
        self._catalog = catalog
        self._priced_at = datetime.fromtimestamp(batch.submitted_at, UTC)
        self._totals: dict[str, ModelTotal] = {}
        self._by_reply_name: dict[str, SubmittedModel] = {}

    def totals(self) -> list[ModelTotal]:
        return list(self._totals.values())

    async def add_all(self, results: Iterable[Result | None]) -> None:
        for position, result in enumerate(results, start=1):
            if result is not None:
                self._add_result(result)
            if position % _RESULTS_PER_TURN == 0:
                await asyncio.sleep(0)

    def add_from_status(self, status: Status) -> None:
        """For a batch that has no results to read: its status's totals, or else a share of the estimate."""
        if status.totals is None:
            self.add_estimate(status.succeeded_items or 0)
            return
        submitted = self._submitted_as(status.model_name)
        items = status.succeeded_items or submitted.items or 1
        self._add_evenly(submitted, status.totals, items, status.model_name)

    def add_estimate(self, items: int | None = None) -> None:
        """A typical charge for this many of the items that were submitted; by default, for all."""
        submitted_items = sum(model.items for model in self.batch.models) or 1
        for model in self.batch.models:
            share = model.items
            if items is not None:
                share = min(share, math.ceil(share * items / submitted_items))
            if share:
                usage = Usage(model.input_tokens * share // model.items)
                usage.output_tokens = model.output_tokens * share // model.items
                self._add_evenly(model, usage, share, None)

    def _add_result(self, result: Result) -> None:
        reply, submitted = result.reply, self._submitted_as(result.reply.model or "")
        typical_input_tokens = max(1, submitted.input_tokens // (submitted.items or 1))
        usage = reply.usage or Usage(typical_input_tokens, output_tokens=result.visible_output_tokens)
        total = self._add(submitted, usage, reply.model)
        total.estimated |= reply.usage is None

    def _add_evenly(
        self, submitted: SubmittedModel, usage: Usage, items: int, reply_name: str | None
    ) -> None:
        """Adds a sum over many items, priced as items of equal size and not as one long prompt."""
        small = Usage(*(getattr(usage, name) // items for name in _TOTALS))
        rest = Usage(*(getattr(usage, name) % items for name in _TOTALS))
        self._add(submitted, small, reply_name, times=items).estimated = True
        if rest.total_tokens:
            self._add(submitted, rest, reply_name).items -= 1

    def _add(
        self, submitted: SubmittedModel, usage: Usage, reply_name: str | None, times: int = 1
    ) -> ModelTotal:
        if submitted.name not in self._totals:
            self._totals[submitted.name] = ModelTotal(
                self._catalog.model(submitted.name, self.batch.upstream)
            )
        total = self._totals[submitted.name]
        usage.price_context = batch_context(usage.price_context)
        catalog, model, at = self._catalog, total.model, self._priced_at
        charge = charge_for(catalog, model, usage, at, reply_name)
        savings_nano_usd = cache_savings_nano_usd(catalog, model, charge, at, reply_name)
        token_costs = catalog.token_costs(model, usage, at, reply_name) or estimate_token_costs(
            usage, charge.cost_nano_usd
        )
        total.add(charge, savings_nano_usd, token_costs, times)
        self.items += times
        return total

    def _submitted_as(self, reply_name: str) -> SubmittedModel:
        """The model that an item asked for, by the name that its reply gives."""
        reply_name = reply_name[:LONGEST_NAME] if len(self._by_reply_name) < _MOST_MODELS else ""
        if reply_name not in self._by_reply_name:
            self._by_reply_name[reply_name] = self._match(reply_name)
        return self._by_reply_name[reply_name]

    def _match(self, reply_name: str) -> SubmittedModel:
        models, replied = self.batch.models, parse_name(reply_name).base_name
        if len(models) == 1 or (models and not reply_name):
            return models[0]
        bases = [self._catalog.model(model.name, self.batch.upstream).base_name for model in models]
        for spelling in (str, _family):
            for model, base in zip(models, bases, strict=True):
                if spelling(base) == spelling(replied):
                    return model
        return SubmittedModel(reply_name)


class ResultLines:
    """Reads a file of results into a tally, as it arrives. It keeps one line at most."""

    def __init__(self, reader: ReplyReader, tally: Tally) -> None:
        self.tally = tally
        self._reader = reader
        self._read_line = BATCH_APIS[tally.batch.vendor].read_result_line
        self._partial = bytearray()

    async def feed(self, chunk: bytes) -> None:
        """Raises Refusal for a line that is over `limits.max_reply_bytes`."""
        first, *others = chunk.split(b"\n")
        self._partial += first
        await self._reader.reserve(len(self._partial))
        if others:
            await self.end()
            self._partial += others.pop()
            await self.tally.add_all(map(self._read_line, others))
            await asyncio.sleep(0)  # a fast upstream would otherwise never let go of the loop

    async def end(self) -> None:
        line, self._partial = bytes(self._partial), bytearray()
        await self.tally.add_all([await self._reader.parse(self._read_line, line)])


def _family(name: str) -> str:
    """What an alias has in common with the dated name that replies give."""
    return undated(name).removesuffix("-latest").removesuffix("-0")
