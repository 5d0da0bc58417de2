"""Two days of noisy traffic from three teams at real prices. On the second, one feature changes one thing."""

import functools
import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from msgspec import structs

from tests.history.fixtures import charged_call
from tokenweir.catalog.catalog import Catalog
from tokenweir.config import Config
from tokenweir.explain.explanation import Periods
from tokenweir.token_costs import TokenCosts
from tokenweir.usage import Usage

DAY = timedelta(days=1)
START = datetime(2027, 3, 10, 9, 41, 7, tzinfo=UTC)  # not on an hour, so that every kind of total is read
PERIODS = Periods(START, START + DAY, START - DAY, START)
CULPRIT = {"user": "u-417", "tag:feature": "autolabel", "key": "jobs", "session": "run-9"}


@dataclass(frozen=True)
class Feature:
    name: str
    team: str
    model: str
    calls: int  # on an average day
    new_tokens: int
    output_tokens: int
    prefix_tokens: int = 0
    hit_chance: float = 0.9


INNOCENT = (
    Feature("answers", "search", "claude-haiku-4-5", 120, 800, 200, prefix_tokens=3000),
    Feature("research", "search", "claude-opus-4-5", 25, 1500, 400),
    Feature("index", "search", "text-embedding-3-small", 150, 600, 0),
    Feature("triage", "support", "gpt-4o-mini", 100, 700, 60),
    Feature("replies", "support", "gpt-4o", 40, 1200, 250, prefix_tokens=2000),
    Feature("review", "legal", "claude-sonnet-4-5", 15, 6000, 500),
)
SUSPECT = Feature(
    "autolabel", "search", "claude-haiku-4-5", 150, 500, 150, prefix_tokens=20_000, hit_chance=0.95
)
# Each about doubles the bill.
PLANTED = {
    "calls": replace(SUSPECT, calls=600),
    "model_mix": replace(SUSPECT, model="claude-opus-4-5"),
    "input_size": replace(SUSPECT, new_tokens=18_000),
    "cache": replace(SUSPECT, hit_chance=0.1),
    "output_size": replace(SUSPECT, output_tokens=3500),
}


def planted_traffic(cause, seed, scale=1):
    """The records of both days. `scale` multiplies the number of calls."""
    chance = random.Random(seed)
    return [
        _call(feature, start, chance)
        for start, suspect in ((PERIODS.before_start, SUSPECT), (PERIODS.start, PLANTED[cause]))
        for feature in (*INNOCENT, suspect)
        for _ in range(round(chance.gauss(feature.calls * scale, (feature.calls * scale) ** 0.5)))
    ]


def _call(feature, start, chance):
    new, output = (
        round(mean * chance.lognormvariate(0, 0.4)) for mean in (feature.new_tokens, feature.output_tokens)
    )
    read = feature.prefix_tokens * (chance.random() < feature.hit_chance)
    missed = feature.prefix_tokens - read
    tokens = (new, read, missed, output) if "claude" in feature.model else (new + missed, read, 0, output)
    costs = TokenCosts(
        *(count * rate // 1000 for count, rate in zip(tokens, _rates(feature.model), strict=True))
    )
    is_suspect = feature.name == SUSPECT.name
    record = charged_call(
        start + DAY * chance.random(),
        sum(costs),
        Usage(*tokens),
        feature.team,
        CULPRIT["key"] if is_suspect else "web",
        feature.model,
        user=CULPRIT["user"] if is_suspect else f"u-{chance.randrange(20)}",
        session=CULPRIT["session"] if is_suspect else f"chat-{chance.randrange(200)}",
        tags={"feature": feature.name},
    )
    return structs.replace(record, spend=structs.replace(record.spend, token_costs=costs))


@functools.cache
def _rates(name):
    """Nano-dollars for a thousand tokens of each kind."""
    prices = Catalog(Config()).model(name, "anthropic" if "claude" in name else "openai").prices
    return [prices.cost_nano_usd(Usage(*[0] * kind, 1000), START) for kind in range(4)]
