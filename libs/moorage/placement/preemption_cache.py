"""What preempting on each node would take, kept for similar pods while that node stays as it is."""

from collections.abc import Container, Hashable, Mapping
from typing import NamedTuple

from moorage.events.facts import Pod
from moorage.placement.reasons import Reason
from moorage.placement.snapshot import Cluster

_MAX_OUTCOMES = 50_000


class Candidate(NamedTuple):
    node: str
    # Most important first. There may be none, if pods that are already being evicted leave room enough.
    victims: list[Pod]
    # How many of them break a disruption budget.
    violations: int
    # The lower the better.
    cost: tuple[float, ...]


class Outranked(NamedTuple):
    """The pod would fit, but another node was better whatever the victims here."""

    # With no victims, and the least harm that any could do.
    at_best: Candidate
    # What the node has free without its lower pods, of the resources that the pod asked for.
    room: dict[str, float]


# Or why the pod would not fit even without the node's lower pods.
Outcome = Candidate | Outranked | list[Reason]


class PreemptionCache:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._basis: object = None
        self._nodes: dict[str, tuple[object, dict[Hashable, Outcome]]] = {}
        self._added = 0

    def begin_search(self) -> None:
        basis = self._cluster.version, list(self._cluster.state.budgets.values())
        if basis != self._basis or self._added > _MAX_OUTCOMES:
            self.clear()
            self._basis = basis

    def on(self, node: str, doomed: Container[str]) -> Mapping[Hashable, Outcome]:
        pods, occupants = self._cluster.state.pods, self._cluster.state.occupants
        node_occupants = self._cluster.node_occupants.members(node)
        now = {uid: (shape, pods.get(uid), uid in occupants, uid in doomed) for uid, shape in node_occupants.items()}
        known = self._nodes.get(node)
        if not (known and known[0] == now):
            known = self._nodes[node] = now, {}
        return known[1]

    def put(self, node: str, key: Hashable, outcome: Outcome) -> None:
        """Only just after `on` for the node."""
        self._nodes[node][1][key] = outcome
        self._added += 1

    def clear(self) -> None:
        self._nodes.clear()
        self._added = 0
