"""A cluster as plain data. A quota key is a pair of a flavor and a resource, and a selector maps labels to values."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

HOSTNAME, ZONE, GPU = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "nvidia.com/gpu"
FINAL_SHARE, INITIAL_SHARE = "LessThanOrEqualToFinalShare", "LessThanInitialShare"


class Term(NamedTuple):
    """Required affinity, required anti-affinity or hard spread: some pods, and the node label of their domains."""

    key: str
    selector: dict
    max_skew: int = 1


@dataclass(frozen=True)
class Shape:
    requests: dict
    labels: dict = field(default_factory=dict)
    node_selector: dict = field(default_factory=dict)
    ports: tuple = ()
    affinity: tuple = ()
    anti_affinity: tuple = ()
    spread: tuple = ()
    priority: int = 0
    preempts: bool = True
    terminating: bool = False
    # Pairs of a node label and a size. The pods go in runs of that size, each of which shares a value of that label.
    ties: tuple = ()


class Node(NamedTuple):
    allocatable: dict
    labels: dict
    # False if it is cordoned or tainted. It still forms a domain.
    schedulable: bool = True


class Quota(NamedTuple):
    nominal: int = 0
    borrowing_limit: float = inf
    lending_limit: float = inf


@dataclass(frozen=True)
class Tenant:
    """A ClusterQueue or a cohort."""

    parent: str = ""
    # By quota key.
    quotas: dict = field(default_factory=dict)
    weight: int = 1
    # The rest is for a ClusterQueue. A resource group is a pair of its resources and its flavors.
    groups: tuple = ()
    within: str = "Never"
    reclaim: str = "Never"
    # borrowWithinCohort, as the highest priority that it may evict. None if it is off.
    borrow_threshold: float | None = None
    stopped: bool = False


@dataclass(frozen=True, eq=False)
class Running:
    """An admitted workload, or a pod in no queue."""

    name: str
    # Pairs of a shape and a node's name.
    pods: tuple
    priority: int = 0
    queue: str = ""
    # By quota key.
    usage: dict = field(default_factory=dict)
    queued_at: float = 0.0
    preemptions: int = 0
    # The lowest among its pods. It counts only if it has been preempted.
    pod_priority: int = 0
    protected: bool = False

    def __repr__(self):
        return self.name


@dataclass(frozen=True)
class Pending:
    queue: str
    # One of each for each pod set.
    shapes: tuple
    counts: tuple
    # For a Job that can start with fewer pods.
    min_count: int | None = None
    priority: int = 0
    queued_at: float = 0.0
    preemptions: int = 0


class Plan(NamedTuple):
    # One of each for each pod set. The flavors are by resource.
    flavors: tuple
    counts: tuple

    def usage(self, shapes):
        usage = Counter()
        for shape, flavors, count in zip(shapes, self.flavors, self.counts, strict=True):
            usage.update({(flavor, resource): count * shape.requests[resource] for resource, flavor in flavors.items()})
        return usage


@dataclass(frozen=True)
class Cluster:
    # Each by name. A flavor is its node labels.
    nodes: dict
    flavors: dict
    tenants: dict
    running: tuple
    # The preemption strategies of fair sharing. With none, preemption is classic.
    strategies: tuple = ()
