"""Counters and histograms for the hot path.

prometheus_client's own take a lock and check their labels, which costs ten times what these do. All updates and scrapes
run on the event loop, so no lock is needed.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

Labels = tuple[str, ...]


class Counts:
    def __init__(self, name: str, help: str, *labels: str) -> None:
        self.name, self.help, self.labels = name, help, labels
        self.values = defaultdict[Labels, float](float)

    def add(self, *labels: str, count: float = 1) -> None:
        self.values[labels] += count

    def collect(self) -> Metric:
        family = CounterMetricFamily(self.name, self.help, labels=self.labels)
        for labels, value in self.values.items():
            family.add_metric(labels, value)
        return family


class Histogram:
    def __init__(self, name: str, help: str, *labels: str, bounds: Sequence[float]) -> None:
        self.name, self.help, self.labels = name, help, labels
        self._bounds = bounds
        # A count for each bucket, one for the rest, and the sum.
        self.values = defaultdict[Labels, list[float]](lambda: [0.0] * (len(bounds) + 2))

    def observe(self, value: float, *labels: str) -> None:
        row = self.values[labels]
        row[bisect_left(self._bounds, value)] += 1
        row[-1] += value

    def collect(self) -> Metric:
        family = HistogramMetricFamily(self.name, self.help, labels=self.labels)
        names = [*map(floatToGoString, self._bounds), "+Inf"]
        for labels, row in self.values.items():
            family.add_metric(labels, list(zip(names, accumulate(row[:-1]), strict=True)), row[-1])
        return family


def growing(first: float, factor: float, count: int) -> list[float]:
    return [first * factor**power for power in range(count)]


def prune(all_series: Iterable[Counts | Histogram], label: str, keep: Callable[[str], bool]) -> None:
    for series in all_series:
        if label in series.labels:
            index = series.labels.index(label)
            for labels in [labels for labels in series.values if not keep(labels[index])]:
                del series.values[labels]
