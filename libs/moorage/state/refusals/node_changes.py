"""Says exactly what has changed on a node, so that only the refusals that it could help are cleared.

A label that holds a measurement changes all the time, and must not clear them all.
"""

from collections.abc import Iterator, Mapping
from operator import attrgetter

from moorage.events import facts
from moorage.state.refusals.tracker import Change

# What decides whether a node takes a pod, apart from its labels and taints.
_offer = attrgetter("allocatable", "cordoned", "features", "unreadable")


def node_changes(old: facts.Node | None, new: facts.Node | None) -> Iterator[Change]:
    if not (old and new and old.taints == new.taints):
        if new:
            yield Change("nodes", node=new.id)
        # Topology domains may have come or gone, which can open other nodes.
        yield Change("peers")
        return
    keys = _differing(old.labels, new.labels)
    if _offer(old) != _offer(new):
        yield Change("nodes", node=new.id)
    elif keys:
        yield Change("nodes", node=new.id, keys=keys)
    if keys:
        yield Change("peers", keys=keys)


def annotation_changes(old: facts.NodeAnnotations | None, new: facts.NodeAnnotations | None) -> Iterator[Change]:
    """Only policies read annotations. What a policy says of one node may depend on any other, as with pod affinity."""
    if keys := _differing(old.values if old else {}, new.values if new else {}):
        yield Change("peers", keys=keys)


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> frozenset[str]:
    return frozenset(key for key, _ in old.items() ^ new.items())
