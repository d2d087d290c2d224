"""The outcomes of preemption trials, and a cache that lets similar pods reuse them while a node is unchanged."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from moorage.events.facts import Pod
from moorage.placement.reasons import Reason
from moorage.placement.snapshot import Cluster

_MAX_OUTCOMES = 50_000


class Candidate(NamedTuple):
    """A node on which the pod would fit, and the pods to evict for it."""

    node: str
    # The most important victim is first. The list is empty if pods that are already being evicted free enough room.
    victims: list[Pod]
    # How many of the victims break a disruption budget.
    violations: int
    # Ranks sets of victims, and lower is better. See `Preemption._cost`.
    cost: tuple[float, ...]


class Outranked(NamedTuple):
    """The pod would fit this node, but no victims were chosen, because no choice could beat another node."""

    # Stands in for the real candidate. It lists no victims, and has the lowest cost that any victims here could have.
    at_best: Candidate
    # What the node would have free without its evictable pods, for each resource that the pod requested.
    room: dict[str, float]


# A list of reasons says why the pod would not fit even with every evictable pod removed.
Outcome = Candidate | Outranked | list[Reason]


class PreemptionCache:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._basis: object = None
        self._nodes: dict[str, tuple[object, dict[Hashable, Outcome]]] = {}
        self._added = 0

    def begin_search(self) -> None:
        """Empties the cache if it is too large, or if the cluster's version or a disruption budget has changed."""
        basis = self._cluster.version, list(self._cluster.state.disruption_budgets.values())
        if basis != self._basis or self._added > _MAX_OUTCOMES:
            self.clear()
            self._basis = basis

    def on(self, node: str) -> Mapping[Hashable, Outcome]:
        """The outcomes cached for the node. They are dropped first if anything about its occupants has changed."""
        pods, occupants = self._cluster.state.pods, self._cluster.state.occupants
        node_occupants, leaving = self._cluster.node_occupants.members(node), self._cluster.leaving
        overdue = self._cluster.state.overdue
        now: dict[str | None, object] = {
            uid: (shape, pods.get(uid), uid in occupants, uid in leaving, uid in overdue)
            for uid, shape in node_occupants.items()
        }
        if self._cluster.has_devices:
            now[None] = self._cluster.devices.held_on(self._cluster.table.rows[node])
        known = self._nodes.get(node)
        if not (known and known[0] == now):
            known = self._nodes[node] = now, {}
        return known[1]

    def put(self, node: str, key: Hashable, outcome: Outcome) -> None:
        """Caches an outcome. Call `on` for the node first, so that the outcome is tied to its current occupants."""
        self._nodes[node][1][key] = outcome
        self._added += 1

    def clear(self) -> None:
        self._nodes.clear()
        self._added = 0
