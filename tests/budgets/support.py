"""Scenes with budgets, on nodes of 8 GPUs. Times are in minutes from midnight on Monday, 1 January 2024."""

from tests.backfill.support import nodes
from tests.simulator.support import GPU, flavor, manifest, queues

DAY = 24 * 60


def gpu_hours(hours, period="Day", **fields):
    return {"resource": GPU, "hours": hours, "period": period, **fields}


def local_queue(name, budgets=None, *, queue="q", weight=None, **options):
    spec = {"clusterQueue": queue} | ({} if budgets is None else {"budgets": budgets})
    spec |= {} if weight is None else {"fairSharing": {"weight": weight}}
    return manifest("moorage.dev/v1", "LocalQueue", name, spec=spec, **options)


def cluster(*budgets, count=2, price=None, **spec):
    """So many nodes, and the queue q with quota for them all."""
    priced = {"costPerHour": {GPU: price}} if price else {}
    return [
        *nodes(count),
        flavor("f", **priced),
        *queues("q", {"f": {GPU: 8 * count}}, **{"budgets": list(budgets)} | spec),
    ]


def two_flavors(*budgets, prices=(0, 0), **spec):
    """A node of each of the flavors a and b, in that order of preference."""
    made = []
    for name, price in zip("ab", prices, strict=True):
        node = nodes(1, labels={"kind": name})[0]
        node["metadata"]["name"] = name
        made += node, flavor(name, nodeLabels={"kind": name}, costPerHour={GPU: price})
    return [*made, *queues("q", {"a": {GPU: 8}, "b": {GPU: 8}}, budgets=list(budgets), **spec)]


def updated(item, at, **spec):
    """A later version of a manifest, with these fields of its spec."""
    metadata = item["metadata"] | {"annotations": {"moorage.dev/simulate-update": f"{at}m"}}
    return item | {"metadata": metadata, "spec": item["spec"] | spec}


def named(objects, kind):
    return next(each for each in objects if each["kind"] == kind)
