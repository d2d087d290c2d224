"""Turns a recorded run into the data that the page's script reads. Long lists hold arrays, to keep the page small."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from moorage.model.names import queueing_label
from moorage.model.prices import priced_unit
from moorage.simulator.results.recording import Presence, Recording
from moorage.simulator.results.summary import Run
from moorage.whatif.comparison import figures


class _Workload(NamedTuple):
    name: str
    queue: str
    arrival: float
    # None if it never started.
    wait: float | None
    came_running: bool
    # None unless it has finished.
    end: float | None
    # One entry for each admission: its start, its end, its flavors, and why it was evicted.
    stints: list[tuple[float, float, str, str]]


def describe(run: Run, title: str, seconds: float) -> dict[str, Any]:
    """Amounts are in cores, GiB or units."""
    recording = run.recording
    assert recording is not None
    sizes: dict[tuple[tuple[str, int], ...], int] = {}

    def presences(recorded: Iterable[Presence]) -> Iterator[tuple[str, int, float, float]]:
        for each in recorded:
            size = sizes.setdefault(tuple(each.amounts.items()), len(sizes))
            yield each.node, size, *_span(each.start, each.end, seconds)

    nodes, pods = list(presences(recording.nodes)), list(presences(recording.pods))
    return {
        "title": title,
        "seconds": run.seconds,
        "atRest": run.result.summary.at_rest,
        "queues": [
            {"name": name, "figures": each, "levels": list(_levels(recording, name))}
            for name, each in figures(run, seconds).items()
        ],
        "workloads": list(_workloads(run, recording, seconds)),
        "nodes": nodes,
        "pods": pods,
        "sizes": [{resource: value / priced_unit(resource) for resource, value in size} for size in sizes],
        "waiting": _waiting(run),
    }


def _span(start: float, end: float | None, seconds: float) -> tuple[float, float]:
    """A span with no end lasts to the end of the chart, and to at least 1 s, so that it shows in a run of no length."""
    return round(start, 3), max(seconds, 1) if end is None else round(end, 3)


def _levels(recording: Recording, queue: str) -> Iterator[dict[str, Any]]:
    for (flavor, resource), steps in recording.levels[queue].items():
        unit = priced_unit(resource)
        yield {
            "flavor": flavor,
            "resource": resource,
            "steps": [(round(at, 3), used / unit, quota / unit) for at, (used, quota) in steps.items()],
        }


def _workloads(run: Run, recording: Recording, seconds: float) -> Iterator[_Workload]:
    for id, outcome, arrival, wait in run.fates:
        stints = [(*_span(each.start, each.end, seconds), each.flavors, each.eviction) for each in recording.stints[id]]
        end = run.history.gone.get(id, stints[-1][1] if stints else outcome.finished_at or arrival.at)
        yield _Workload(
            f"{outcome.namespace}/{outcome.title}",
            outcome.cluster_queue,
            round(arrival.at, 3),
            None if wait is None else round(wait, 3),
            arrival.running,
            round(end, 3) if outcome.state == "Finished" else None,
            stints,
        )


def _waiting(run: Run) -> list[tuple[str, str, list[str]]]:
    """The names of pending workloads and pods, grouped by ClusterQueue and reason. The largest group is first."""
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for workload in run.result.workloads:
        if workload.state == "Pending":
            groups[workload.cluster_queue, workload.message].append(f"{workload.namespace}/{workload.title}")
    for pod, outcome in zip(run.history.pods.values(), run.result.pods, strict=True):
        queued = pod.metadata.uid in run.history.pod_facts or queueing_label(
            pod.metadata.labels, "queue-name", kueue=True
        )
        if outcome.state == "Pending" and not queued:
            groups["", outcome.message].append(f"{outcome.namespace}/{outcome.name}")
    return sorted(((*key, names) for key, names in groups.items()), key=lambda group: -len(group[2]))
