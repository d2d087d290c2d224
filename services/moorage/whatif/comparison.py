"""The figures by which two simulations are compared. The JSON of these structs is what users' scripts read."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil, inf
from statistics import median

import msgspec

from moorage.simulator.results.metering import Gauge, Meter, utilisation
from moorage.simulator.results.schema import Result
from moorage.simulator.results.summary import Fate, Run


class Figures(msgspec.Struct, frozen=True, rename="camel"):
    """The figures of one ClusterQueue in one run."""

    workloads: int
    # Workloads that never started rank as the longest waits. A percentile below is None if it falls on one of them, or
    # if no workload had to start.
    never_started: int
    # Pending or admitted at the end.
    unfinished: int
    median_wait_seconds: float | None
    p95_wait_seconds: float | None
    # By resource, over all of the resource's flavors.
    utilisation: dict[str, float | None]
    evictions: int
    gpu_hours_lost: float
    cost: float


class Pair(msgspec.Struct, frozen=True):
    """One ClusterQueue's figures in both runs. A side is None if the queue never existed in that run."""

    before: Figures | None
    after: Figures | None


class Comparison(msgspec.Struct, frozen=True):
    # Both runs are measured over this long, so that the one that ends sooner does not look busier or cheaper for it.
    seconds: float
    queues: dict[str, Pair]


class ComparedResult(Result, frozen=True):
    """The first run's Result, with the second run's and the comparison added."""

    versus: Result
    comparison: Comparison


def compare(before: Run, after: Run) -> ComparedResult:
    seconds = max(before.seconds, after.seconds)
    old, new = figures(before, seconds), figures(after, seconds)
    comparison = Comparison(round(seconds, 3), {name: Pair(old.get(name), new.get(name)) for name in old | new})
    return ComparedResult(
        before.result.pods,
        before.result.workloads,
        before.result.summary,
        before.result.pods_not_made,
        after.result,
        comparison,
    )


def figures(run: Run, seconds: float) -> dict[str, Figures]:
    """The figures of each ClusterQueue over `seconds`, which may go past the end of a run that came to rest."""
    members: defaultdict[str, list[Fate]] = defaultdict(list)
    for fate in run.fates:
        members[fate.outcome.cluster_queue].append(fate)
    # Include workloads whose ClusterQueue does not exist. If their LocalQueue does not either, the name is empty.
    names = dict.fromkeys((*run.history.meters, *members))
    lost = {name: queue.gpu_hours_lost for name, queue in run.result.summary.queues.items()}
    return {
        name: _figures(members[name], run.history.meters.get(name) or Meter(), lost.get(name, 0.0), seconds)
        for name in names
    }


def _figures(members: Sequence[Fate], meter: Meter, lost: float, seconds: float) -> Figures:
    waits = sorted(inf if each.wait is None else each.wait for each in members if not each.arrival.running)
    gauges: defaultdict[str, list[Gauge]] = defaultdict(list)
    for (_, resource), gauge in meter.gauges.items():
        gauge.advance(seconds)
        gauges[resource].append(gauge)
    return Figures(
        workloads=len(members),
        never_started=waits.count(inf),
        unfinished=sum(each.outcome.state != "Finished" for each in members),
        median_wait_seconds=_finite(median(waits)) if waits else None,
        p95_wait_seconds=_finite(waits[ceil(len(waits) * 95 / 100) - 1]) if waits else None,
        utilisation={resource: utilisation(each) for resource, each in gauges.items()},
        evictions=meter.evictions.total(),
        gpu_hours_lost=lost,
        cost=round(meter.cost(seconds), 6),
    )


def _finite(seconds: float) -> float | None:
    return None if seconds == inf else round(seconds, 3)
