"""The levels of a network, with the fields of Kueue's Topology, and what a pod set asks of them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

from msgspec import Meta

from moorage.model.meta import Object, Struct
from moorage.model.names import API_VERSION, HOSTNAME, SUBDOMAIN

# The key of a label, as Kueue's schema has it.
LABEL_KEY = rf"^({SUBDOMAIN}/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$"
LONGEST_KEY = 316
MOST_LEVELS = 16


class Level(Struct, frozen=True):
    node_label: Annotated[str, Meta(min_length=1, max_length=LONGEST_KEY, pattern=LABEL_KEY)]


class TopologySpec(Struct, frozen=True):
    # The widest first.
    levels: Annotated[tuple[Level, ...], Meta(min_length=1, max_length=MOST_LEVELS)]

    def __post_init__(self) -> None:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("levels: two have the same nodeLabel")
        if HOSTNAME in self.labels[:-1]:
            raise ValueError(f"levels: {HOSTNAME} may only be the last")

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(level.node_label for level in self.levels)


class Topology(Object, frozen=True, kw_only=True):
    """The node labels that say where a node is on the network."""

    api_version = API_VERSION
    plural = "topologies"

    spec: TopologySpec


class Slice(Struct, frozen=True):
    """Each run of `size` ranks must share a domain of the level that `topology` names."""

    topology: str
    size: int


class TopologyRequest(Struct, frozen=True):
    """What a pod set's annotations ask for. With no field set, it asks for a topology but for no particular level."""

    required: str = ""
    preferred: str = ""
    # The outermost first.
    slices: tuple[Slice, ...] = ()
    # The name that ties a leader's pod set to that of its workers.
    group: str = ""

    @property
    def is_strict(self) -> bool:
        """Whether some pods must share a domain, so that not every set of nodes with room will do."""
        return bool(self.required or self.slices)

    def misfit(self, name: str, levels: Sequence[str]) -> str:
        """Why the Topology with this name and these levels cannot serve the request, or ""."""
        own, slices = [each for each in (self.required, self.preferred) if each], [s.topology for s in self.slices]
        if missing := next((level for level in (*own, *slices) if level not in levels), ""):
            return f"its Topology {name} has no level {missing}"
        for outer, inner in (*pairwise(own), *pairwise(own[:1] + slices)):
            if levels.index(inner) < levels.index(outer):
                return f"in its Topology {name}, the level {inner} is wider than {outer}, which is to contain it"
        return ""


class Spanned(Struct, frozen=True):
    """Where one pod set lies in its topology. Users' scripts read this as JSON."""

    pod_set: str
    topology: str
    # By each level's label: how many of its domains the pods are in, and which one if that is one.
    domains: dict[str, int]
    within: dict[str, str]


def group_problem(pod_sets: Sequence[tuple[TopologyRequest | None, int]]) -> str:
    """Why the pod set groups of a workload are not valid, or "". Each pod set is given as its request and its size.

    A group may have a single pod set, since a leader may have no workers.
    """
    groups: dict[str, list[tuple[TopologyRequest, int]]] = {}
    for request, size in pod_sets:
        if request and request.group:
            groups.setdefault(request.group, []).append((request, size))
    for name, members in groups.items():
        if len(members) > 2:
            return f"podset-group-name {name} is on {len(members)} pod sets; a group is one leader and its workers"
        if len(members) == 2 and min(size for _, size in members) > 1:
            return f"podset-group-name {name} needs a leader, but both its pod sets have more than one pod"
        if members[0][0] != members[-1][0]:
            return f"the pod sets with podset-group-name {name} must ask for the same required and preferred topology"
    return ""
