"""Prometheus's text format, written a line at a time.

prometheus-client writes a scrape in one piece, from an object for each series. With 2,000 busy teams that
takes seconds, and calls wait for the garbage collector meanwhile: see `bench.overhead --only scrapes`.
Its locks also make an observation several times dearer, and only the event loop uses these.
"""

import functools
import itertools
import math
from bisect import bisect_left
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
        series = ((sample.name + labels_text(sample.labels), sample.value) for sample in metric.samples)
        name = metric.name + "_total" * (metric.type == "counter")
        return cls(name, metric.type, metric.documentation, series)

    def lines(self) -> Iterator[str]:
        yield f"# HELP {self.name} {self.help}\n# TYPE {self.name} {self.kind}\n"
        for series, value in self.series:
            yield f"{series} {_number(value)}\n"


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


class Histogram:
    """A histogram for each combination of its labels' values, in the order of their first use."""

    def __init__(self, name: str, text: str, labels: tuple[str, ...], bounds: tuple[float, ...]) -> None:
        self._name, self._help, self._labels = name, text, labels
        self._bounds = (*bounds, math.inf)
        self._buckets = defaultdict[tuple[str, ...], list[int]](lambda: [0] * len(self._bounds))
        self._sums = defaultdict[tuple[str, ...], float](float, {} if labels else {(): 0})

    def observe(self, value: float, *label_values: str) -> None:
        self._buckets[label_values][bisect_left(self._bounds, value)] += 1
        self._sums[label_values] += value

    def family(self) -> Family:
        return Family(self._name, "histogram", self._help, self._series())

    def _series(self) -> Iterator[tuple[str, float]]:
        for values in list(self._sums):
            labels = dict(zip(self._labels, values, strict=True))
            counts, total = list(itertools.accumulate(self._buckets[values])), self._sums[values]
            for bound, count in zip(self._bounds, counts, strict=True):
                yield f"{self._name}_bucket{labels_text(labels | {'le': _number(bound)})}", count
            yield f"{self._name}_count{labels_text(labels)}", counts[-1]
            yield f"{self._name}_sum{labels_text(labels)}", total


def _number(value: float) -> str:
    text: str = floatToGoString(value)  # type: ignore[no-untyped-call]
    return text


def labels_text(labels: Mapping[str, str]) -> str:
    pairs = ",".join([f'{name}="{_escaped(value)}"' for name, value in sorted(labels.items())])
    return f"{{{pairs}}}" if pairs else ""


@functools.lru_cache(maxsize=1024)
def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
