"""The figures in the status of a ClusterQueue or a Cohort."""

from math import ceil
from typing import Any

from moorage.model.quantity import LARGEST, format_amount
from moorage.quota.cohort_tree import Node, Queue


def weighted_share(node: Node | None) -> int:
    return ceil(min(node.share().weighted, LARGEST)) if node else 0


def share_status(node: Node | None) -> dict[str, Any]:
    return {"fairSharing": {"weightedShare": weighted_share(node)}}


def queue_status(queue: Queue) -> dict[str, Any]:
    """A reservation counts in flavorsReservation but not in flavorsUsage, because its pods cannot start yet."""
    status = {"flavorsReservation": _by_flavor(queue), **share_status(queue)}
    with queue.tree.in_use():
        return status | {"flavorsUsage": _by_flavor(queue)}


def shared_status(queue: Queue) -> dict[str, Any]:
    """What a LocalQueue's status says of its ClusterQueue's quota."""
    with queue.tree.in_use():
        flavors, started = _by_flavor(queue), {key: pool.used for key, pool in queue.pools.items()}
    for flavor in flavors:
        for each in flavor["resources"]:
            pool = queue.pools[key := (flavor["name"], each["name"])]
            each["nominalQuota"] = format_amount(each["name"], pool.quota)
            each["reserved"] = format_amount(each["name"], pool.used - started[key])
    spec = {"cohortName": queue.spec.cohort_name, "queueingStrategy": queue.spec.queueing_strategy}
    return {**spec, "flavorsUsage": flavors, **share_status(queue)}


def _by_flavor(queue: Queue) -> list[dict[str, Any]]:
    return [
        {"name": flavor.name, "resources": [_totals(queue, flavor.name, each.name) for each in flavor.resources]}
        for group in queue.spec.resource_groups
        for flavor in group.flavors
    ]


def _totals(queue: Queue, flavor: str, resource: str) -> dict[str, str]:
    pool = queue.pools[flavor, resource]
    borrowed = max(0, pool.used - pool.quota) if queue.parent else 0
    total = format_amount(resource, pool.used)
    return {"name": resource, "total": total, "borrowed": format_amount(resource, borrowed)}
