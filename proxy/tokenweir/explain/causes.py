"""Splits the change in spend between two periods into its causes.

A bill is a sum of quantities times rates: for each model, four kinds of token, and calls for their fees.

1. The period with fewer calls is scaled up to the other's number. What that adds is `calls`.
2. A quantity that one model lost and another gained has moved. The difference in rate is `model_mix`.
3. Input that moved between uncached, read and written is `cache`.
4. The tokens that are left over are `input_size` and `output_size`, at the cheaper rate if they moved.
5. A change in a model's own rates, or in its fees for a call, is `other`.

Matching losses with gains keeps one cause from showing as another. New text after a cached prefix lowers
the hit rate, but no hit was lost; and a feature that changes model takes its own prompt sizes with it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from tokenweir.token_costs import USUAL_RATE_PERCENT, TokenCosts

CAUSES = ("calls", "model_mix", "input_size", "cache", "output_size", "other")

# Positions in a model's quantities and costs.
_KINDS = _UNCACHED, _READ, _WRITTEN, _OUTPUT, _CALLS = range(5)
_INPUT = (_UNCACHED, _READ, _WRITTEN)
# A model was only being tried if it had under a tenth of the cost, and under a tenth of its later calls.
_TRIAL_SHARE = Decimal("0.1")
_ZERO = Decimal(0)


class ModelTotals(NamedTuple):
    """What a team was charged for one model on one upstream in a period."""

    team: str
    model: str
    upstream: str
    calls: int
    tokens: tuple[int, int, int, int]  # in the order of `TokenCosts`
    token_costs: TokenCosts
    cost_nano_usd: int
    # The main mover's share of the tokens, and then of the calls.
    mover_quantities: tuple[int, ...] = (0,) * len(_KINDS)


class Group(NamedTuple):
    """Models that could take each other's calls, with the causes of the change in their cost."""

    before: list[ModelTotals]
    after: list[ModelTotals]
    causes: dict[str, int]  # nano-dollars for each of `CAUSES`, which add up to the change exactly


def split_change(before: Sequence[ModelTotals], after: Sequence[ModelTotals]) -> list[Group]:
    """Compares each team with itself, and never a chat with an embedding or an image.

    Teams that have only one of the periods are compared with each other, since one may be another renamed.
    """
    lasting_teams = {row.team for row in before} & {row.team for row in after}
    rows = (*before, *after)
    has_tokens = {row.model for row in rows if any(row.tokens)}
    has_output = {row.model for row in rows if row.tokens[_OUTPUT]}
    groups = defaultdict[object, tuple[list[ModelTotals], list[ModelTotals]]](lambda: ([], []))
    for period, its_rows in enumerate((before, after)):
        for row in its_rows:
            team = row.team if row.team in lasting_teams else None
            groups[team, row.model in has_tokens, row.model in has_output][period].append(row)
    return [Group(earlier, later, _causes(earlier, later)) for earlier, later in groups.values()]


def total_causes(groups: Sequence[Group]) -> dict[str, int]:
    return {cause: sum(group.causes[cause] for group in groups) for cause in CAUSES}


def total_nano_usd(rows: Iterable[ModelTotals]) -> int:
    return sum(row.cost_nano_usd for row in rows)


class _Bill:
    """One model's quantities in one period, and what each cost."""

    def __init__(self) -> None:
        self.quantities = [_ZERO] * len(_KINDS)
        self.costs = [_ZERO] * len(_KINDS)
        self.mover_quantities = [_ZERO] * len(_KINDS)

    @property
    def calls(self) -> Decimal:
        return self.quantities[_CALLS]

    @property
    def cost(self) -> Decimal:
        return sum(self.costs, _ZERO)

    def rate(self, kind: int) -> Decimal:
        return self.costs[kind] / self.quantities[kind] if self.quantities[kind] else _ZERO

    def add(self, row: ModelTotals) -> None:
        fees = row.cost_nano_usd - sum(row.token_costs)
        self.quantities = _sums(self.quantities, (*row.tokens, row.calls))
        self.costs = _sums(self.costs, (*row.token_costs, fees))
        self.mover_quantities = _sums(self.mover_quantities, row.mover_quantities)

    def add_calls(self, calls: Decimal, later: "_Bill") -> Decimal:
        """Adds calls like those that it has, and returns what they cost.

        As many as the main mover gained are like the mover's own. Otherwise more calls from a feature
        with long prompts would show as longer input.
        """
        added = [quantity * calls / self.calls for quantity in self.quantities]
        if movers_calls := self.mover_quantities[_CALLS]:
            gained = min(calls, max(_ZERO, later.mover_quantities[_CALLS] - movers_calls))
            added = [
                quantity * (calls - gained) / self.calls + movers * gained / movers_calls
                for quantity, movers in zip(self.quantities, self.mover_quantities, strict=True)
            ]
        costs = [added[kind] * self.rate(kind) for kind in _KINDS]
        self.quantities, self.costs = _sums(self.quantities, added), _sums(self.costs, costs)
        return sum(costs, _ZERO)


def _sums(some: Sequence[Decimal], more: Sequence[Decimal | int]) -> list[Decimal]:
    return [a + b for a, b in zip(some, more, strict=True)]


_Pair = tuple[_Bill, _Bill]  # one model in both periods


def _causes(before: Sequence[ModelTotals], after: Sequence[ModelTotals]) -> dict[str, int]:
    pairs = defaultdict[tuple[str, str], _Pair](lambda: (_Bill(), _Bill()))
    for period, rows in enumerate((before, after)):
        for row in rows:
            pairs[row.model, row.upstream][period].add(row)
    amounts = _split(list(pairs.values()))
    causes = {cause: round(amounts.get(cause, _ZERO)) for cause in CAUSES}
    rounding = total_nano_usd(after) - total_nano_usd(before) - sum(causes.values())
    assert abs(rounding) <= len(CAUSES)
    causes[max(causes, key=lambda cause: abs(causes[cause]))] += rounding
    return causes


def _split(pairs: Sequence[_Pair]) -> Mapping[str, Decimal]:
    before_calls, after_calls = (sum((pair[period].calls for pair in pairs), _ZERO) for period in (0, 1))
    if before_calls > after_calls:  # so a fall is explained as the mirror of a rise
        return {cause: -amount for cause, amount in _split([(b, a) for a, b in pairs]).items()}
    if not before_calls:
        change = sum((after.cost - before.cost for before, after in pairs), _ZERO)
        return {"calls" if after_calls else "other": change}

    calls = _add_calls(pairs, before_calls, after_calls)
    models = [_ModelChange(before, after) for before, after in pairs]
    model_mix = sum((_move(_switched(models, [kind])) for kind in _KINDS), _ZERO)
    cache = sum((_move([model.changes[kind] for kind in _INPUT]) for model in models), _ZERO)
    # Input that changed both its model and its kind, such as a cached prompt that is now uncached elsewhere.
    switched_input = _switched(models, _INPUT)
    dearer_model = _dearer_model_cost(switched_input)
    causes = dict.fromkeys(CAUSES, _ZERO) | {
        "calls": calls,
        "model_mix": model_mix + dearer_model,
        "cache": cache + _move(switched_input) - dearer_model,
    }
    for model in models:
        premium = _premium_share(model, models)
        for cause, kinds in (("input_size", _INPUT), ("output_size", [_OUTPUT])):
            cost = sum((model.changes[kind].cost for kind in kinds), _ZERO)
            causes[cause] += cost * (1 - premium)
            causes["model_mix"] += cost * premium
        causes["other"] += model.rate_change_cost
    return causes


def _add_calls(pairs: Sequence[_Pair], before_calls: Decimal, after_calls: Decimal) -> Decimal:
    """Scales the earlier period up to the later one's number of calls, and returns what that adds.

    Where no model lost calls, each gets the calls that it gained. The more calls moved between models, the
    less one can tell which were new, and the more of them follow the earlier mix. So do a new model's.
    """
    extra = after_calls - before_calls
    if not extra:
        return _ZERO
    gains = [max(_ZERO, after.calls - before.calls) for before, after in pairs]
    net_share = extra / sum(gains)
    trial_cost = sum(before.cost for before, _ in pairs) * _TRIAL_SHARE
    own = [
        _ZERO
        if before.calls < after.calls * _TRIAL_SHARE and (before.cost < trial_cost or not before.calls)
        else gain * net_share * net_share
        for gain, (before, after) in zip(gains, pairs, strict=True)
    ]
    growth = (extra - sum(own)) / before_calls
    added = (
        before.add_calls(calls + before.calls * growth, after)
        for calls, (before, after) in zip(own, pairs, strict=True)
        if before.calls
    )
    return sum(added, _ZERO)


@dataclass(slots=True)
class _Change:
    """How much of one quantity a model gained or lost, less what a cause has accounted for."""

    quantity: Decimal
    rate: Decimal
    uncached_rate: Decimal = _ZERO  # the same model's

    @property
    def cost(self) -> Decimal:
        return self.quantity * self.rate


class _ModelChange:
    """One model's change in each quantity, and what the change in its rates cost."""

    def __init__(self, before: _Bill, after: _Bill) -> None:
        self.gained_calls = round(after.calls - before.calls, 6)  # scaling leaves a residue
        self.has_mostly_moved = 2 * abs(self.gained_calls) > max(before.calls, after.calls)
        self.changes: list[_Change] = []
        for kind in _KINDS:
            larger = max(before, after, key=lambda bill: bill.quantities[kind])
            self.changes.append(_Change(after.quantities[kind] - before.quantities[kind], larger.rate(kind)))
        self.rate_change_cost = after.cost - before.cost - sum((c.cost for c in self.changes), _ZERO)
        # If all of the model's input was cached, its rate for uncached input has to be inferred.
        rates = (self.changes[kind].rate * 100 / USUAL_RATE_PERCENT[kind] for kind in _INPUT)
        self.uncached_rate = next(filter(None, rates), _ZERO)
        for change in self.changes:
            change.uncached_rate = self.uncached_rate


def _premium_share(model: _ModelChange, models: Sequence[_ModelChange]) -> Decimal:
    """The share of a model's price that is above that of the models which most of its calls left or joined.

    Calls that both moved and grew would have grown for less on the cheaper model.
    """
    if not (model.has_mostly_moved and model.uncached_rate):
        return _ZERO
    others = [each for each in models if each.gained_calls * model.gained_calls < 0]
    calls = sum((each.gained_calls for each in others), _ZERO)
    rate = sum((each.uncached_rate * each.gained_calls / calls for each in others), _ZERO)
    return max(_ZERO, 1 - rate / model.uncached_rate)


def _switched(models: Iterable[_ModelChange], kinds: Sequence[int]) -> list[_Change]:
    """The changes that went the same way as their model's calls, and so may have moved with them."""
    return [
        change
        for model in models
        for kind in kinds
        if (change := model.changes[kind]).quantity * model.gained_calls > 0
    ]


def _matched(changes: Sequence[_Change]) -> list[Decimal]:
    """The part of each change that opposite changes cancel."""
    gained = sum((change.quantity for change in changes if change.quantity > 0), _ZERO)
    lost = -sum((change.quantity for change in changes if change.quantity < 0), _ZERO)
    if not (moved := min(gained, lost)):
        return [_ZERO] * len(changes)
    return [change.quantity * moved / (gained if change.quantity > 0 else lost) for change in changes]


def _move(changes: Sequence[_Change]) -> Decimal:
    """Takes what moved out of `changes`, and returns how much more it costs where it went."""
    cost = _ZERO
    for change, quantity in zip(changes, _matched(changes), strict=True):
        change.quantity -= quantity
        cost += quantity * change.rate
    return cost


def _dearer_model_cost(changes: Sequence[_Change]) -> Decimal:
    """How much of the cost of moving this input is due to the models' prices, whatever its kinds."""
    costs, uncached_costs = [_ZERO, _ZERO], [_ZERO, _ZERO]  # of what was lost, and of what was gained
    for change, quantity in zip(changes, _matched(changes), strict=True):
        costs[quantity > 0] += abs(quantity) * change.rate
        uncached_costs[quantity > 0] += abs(quantity) * change.uncached_rate
    if not all(uncached_costs):  # nothing moved, or one side has no price
        return costs[1] - costs[0]
    mean_share_paid = (costs[0] / uncached_costs[0] + costs[1] / uncached_costs[1]) / 2
    return (uncached_costs[1] - uncached_costs[0]) * mean_share_paid
