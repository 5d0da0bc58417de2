"""How any part of a process reports a series, without knowing Prometheus or the other workers."""

from typing import Literal, NamedTuple


class Sample(NamedTuple):
    """One process's current value of one series."""

    name: str  # without `tokenweir_`, and for a counter without `_total`
    help: str
    value: float
    # A counter is summed over the processes. For a gauge, this says how their values are combined.
    kind: Literal["counter", "sum", "min", "max"] = "counter"
    labels: tuple[tuple[str, str], ...] = ()
