"""Prometheus's text format, written a line at a time.

prometheus-client writes a scrape in one piece, from an object for each series. With 2,000 busy teams that
takes seconds, and calls wait for the garbage collector meanwhile: see `bench.overhead --only scrapes`.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from prometheus_client.core import Metric
from prometheus_client.utils import floatToGoString


class Family(NamedTuple):
    """The series of one name. `series` has each one's name with its labels, and its value."""

    name: str
    kind: str
    help: str
    series: Iterable[tuple[str, float]]

    @classmethod
    def of(cls, metric: Metric) -> "Family":
        series = (
            (sample.name + labels_text(sample.labels), sample.value)
            for sample in metric.samples
            if not sample.name.endswith("_created")
        )
        name = metric.name + "_total" * (metric.type == "counter")
        return cls(name, metric.type, metric.documentation, series)

    def lines(self) -> Iterator[str]:
        yield f"# HELP {self.name} {self.help}\n# TYPE {self.name} {self.kind}\n"
        for series, value in self.series:
            yield f"{series} {floatToGoString(value)}\n"  # type: ignore[no-untyped-call]


class Counter(defaultdict[tuple[str, ...], float]):
    """A counter's value for each combination of its labels' values, in the order of their first use."""

    def __init__(self, name: str, text: str, labels: tuple[str, ...]) -> None:
        super().__init__(float)
        self._name, self._help = f"{name}_total", text
        places = {label: f"{{{at}}}" for at, label in enumerate(labels)}
        self._template = f"{self._name}{{{labels_text(places)}}}"

    def family(self) -> Family:
        return Family(self._name, "counter", self._help, self._series())

    def _series(self) -> Iterator[tuple[str, float]]:
        for values in list(self):  # calls add series while a scrape is under way
            yield self._template.format(*map(_escaped, values)), self[values]


def labels_text(labels: Mapping[str, str]) -> str:
    pairs = ",".join([f'{name}="{_escaped(value)}"' for name, value in sorted(labels.items())])
    return f"{{{pairs}}}" if pairs else ""


@functools.lru_cache(maxsize=1024)
def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
