"""How much of a change `explain` gives to the cause that was planted, over many seeds.

python -m bench.explain [SEEDS [SCALE]]

At scale 1, a day has about 600 calls.
"""

import statistics
import sys
import tempfile
from decimal import Decimal

from tests.explain.traffic import CULPRIT, PERIODS, PLANTED, planted_traffic
from tests.history.fixtures import store
from tokenweir.config import Config
from tokenweir.history.explaining import explanation_json
from tokenweir.history.service import reading


def explained(cause, seed, scale):
    with tempfile.TemporaryDirectory() as folder:
        config = Config(history={"url": f"sqlite:///{folder}/history.db"})
        store(config, *planted_traffic(cause, seed, scale))
        with reading(config) as reader:
            return explanation_json(reader, PERIODS)


def main(seeds=20, scale=1):
    print("planted      bill   least  median  most  at least 80%  culprit first")
    for cause in PLANTED:
        growths, shares, named = [], [], 0
        for answer in (explained(cause, seed, scale) for seed in range(seeds)):
            before, after = Decimal(answer["before_usd"]), Decimal(answer["usd"])
            growths.append(after / before)
            shares.append(Decimal(answer["causes"][cause]) / (after - before))
            named += {mover["by"]: mover["name"] for mover in reversed(answer["movers"])} == CULPRIT
        figures = "   ".join(f"{pick(shares):5.0%}" for pick in (min, statistics.median, max))
        found = sum(share >= Decimal("0.8") for share in shares)
        print(f"{cause:12} x{statistics.median(growths):.1f}   {figures}  {found:12}  {named} of {seeds}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
