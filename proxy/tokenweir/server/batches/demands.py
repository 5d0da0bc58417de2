"""From a batch's manifest to what the budgets hold for it, at batch prices."""

from datetime import datetime

from tokenweir.budgets.amounts import WorstCase
from tokenweir.budgets.demand import Charge
from tokenweir.budgets.long_holds import LongDemand
from tokenweir.catalog import Catalog, Model
from tokenweir.planning.manifest import ItemGroup, Manifest
from tokenweir.planning.output_cap import ASSUMED_MAX_OUTPUT_TOKENS
from tokenweir.server.batches.records import SubmittedModel
from tokenweir.server.call import Call
from tokenweir.usage import BATCH, Usage


def demands_of(call: Call, manifest: Manifest, path_model: str) -> list[LongDemand]:
    """One for each model. `path_model` is the model of the items that name none."""
    catalog = call.setup.planner.catalog
    return [
        _demand(call, catalog.model(name, manifest.upstream), groups)
        for name, groups in _by_model(manifest, path_model).items()
    ]


def submitted_models(manifest: Manifest, path_model: str) -> list[SubmittedModel]:
    by_model = _by_model(manifest, path_model) or ({path_model: []} if path_model else {})
    return [
        SubmittedModel(
            name,
            sum(group.items for group in groups),
            sum(group.input_tokens for group in groups),
            sum(group.typical_output_tokens for group in groups),
        )
        for name, groups in by_model.items()
    ]


def _by_model(manifest: Manifest, path_model: str) -> dict[str, list[ItemGroup]]:
    by_model: dict[str, list[ItemGroup]] = {}
    for group in manifest.groups:
        by_model.setdefault(group.model_name or path_model, []).append(group)
    return by_model


def _demand(call: Call, model: Model, groups: list[ItemGroup]) -> LongDemand:
    catalog, at = call.setup.planner.catalog, call.priced_at
    worst_cases = [_worst_nano_usd(catalog, model, group, at) for group in groups]
    max_nano_usd = None if None in worst_cases else sum(filter(None, worst_cases))
    typical = Usage(sum(group.input_tokens for group in groups))
    typical.output_tokens = sum(group.typical_output_tokens for group in groups)
    estimate = Charge(
        typical,
        sum(catalog.cost_nano_usd(model, _typical_item(group), at) * group.items for group in groups),
        estimated=True,
        is_priced=max_nano_usd is not None,
        requests=sum(group.items for group in groups),
    )
    max_tokens = sum(group.max_input_tokens + _possible_output_tokens(group, model) for group in groups)
    return LongDemand(
        call.caller, model.ledger_name, model.upstream or "", max_nano_usd, max_tokens, estimate
    )


def _worst_nano_usd(catalog: Catalog, model: Model, group: ItemGroup, at: datetime) -> int | None:
    """None if the model has no price."""
    output_tokens = _possible_output_tokens(group, model)
    if group.images:
        most = Usage(
            group.max_input_tokens,
            output_tokens=output_tokens,
            input_image_tokens=group.input_image_tokens,
            output_image_tokens=output_tokens,
            images=group.images,
            price_context=(BATCH,),
        )
        cost = catalog.cost(model, most, at)
        return cost.nano_usd if cost.basis else None
    if model.prices is None:
        return None
    rates = model.prices.highest_rates(group.longest_input_tokens, group.surcharges, at)
    fees_nano_usd = rates.request_nano_usd * (group.items - 1)  # the worst case has the first
    return WorstCase.of(rates, group.max_input_tokens).nano_usd(output_tokens) + fees_nano_usd


def _typical_item(group: ItemGroup) -> Usage:
    output_tokens = group.typical_output_tokens // group.items
    return Usage(
        group.input_tokens // group.items,
        output_tokens=output_tokens,
        output_image_tokens=output_tokens if group.images else 0,
        images=group.images // group.items,
        price_context=(BATCH,),
    )


def _possible_output_tokens(group: ItemGroup, model: Model) -> int:
    longest_tokens = model.max_output_tokens or ASSUMED_MAX_OUTPUT_TOKENS
    capped_tokens = group.cap_tokens
    if model.max_output_tokens and not group.images:
        capped_tokens = min(capped_tokens, group.capped_answers * model.max_output_tokens)
    return capped_tokens + group.uncapped_answers * longest_tokens
