"""Random cohort trees and workloads, as plain data, and the limits on them worked out from scratch."""

from dataclasses import dataclass, field
from math import inf

from tests.simulator.support import cohort, queues

FLAVORS = ("a", "b")
RESOURCES = ("cpu", "nvidia.com/gpu")
KEYS = [(flavor, resource) for flavor in FLAVORS for resource in RESOURCES]


@dataclass
class Tenant:
    """A ClusterQueue or a cohort."""

    name: str
    parent: str | None
    is_queue: bool
    # By flavor and resource: the fields of its quota.
    quotas: dict
    spec: dict = field(default_factory=dict)

    def manifests(self):
        quotas = {flavor: {name: self.quotas[flavor, name] for name in RESOURCES} for flavor in FLAVORS}
        if self.is_queue:
            return queues(self.name, quotas, **self.spec, **({"cohortName": self.parent} if self.parent else {}))
        return [cohort(self.name, quotas, parent=self.parent, **self.spec)]


def random_tenants(random, *, preemption=True, strict=False):
    tenants = []
    for index in range(random.randint(1, 3)):
        parent = random.choice(tenants).name if tenants else None
        quotas = _quotas(random, parent, random.choice([0, 0, 3]))
        tenants.append(Tenant(f"c{index}", parent, False, quotas, {"fairSharing": {"weight": random.choice([1, 2])}}))
    parents = [tenant.name for tenant in tenants] * 4 + [None]
    for index in range(random.randint(2, 4)):
        parent = random.choice(parents)
        spec = {
            "fairSharing": {"weight": random.choice([0, 1, 1, 1, 2])},
            "flavorAssignmentStrategy": random.choice(["InOrder", "InOrder", "MinimizeBorrowing", "LowestCost"]),
            "flavorFungibility": {
                when: random.choice(["MayStopSearch", "TryNextFlavor"]) for when in ("whenCanBorrow", "whenCanPreempt")
            },
            "queueingStrategy": "StrictFIFO" if strict and random.random() < 0.4 else "BestEffortFIFO",
            "preemption": _preemption(random) if preemption else {},
        }
        tenants.append(Tenant(f"q{index}", parent, True, _quotas(random, parent, 6), spec))
    return {tenant.name: tenant for tenant in tenants}


def _quotas(random, parent, most):
    quotas = {}
    for key in KEYS:
        quota = quotas[key] = {"nominalQuota": random.randint(0, most)}
        if parent and random.random() < 0.25:
            quota["borrowingLimit"] = random.randint(0, 4)
        if parent and random.random() < 0.25:
            quota["lendingLimit"] = random.randint(0, quota["nominalQuota"])
    return quotas


def _preemption(random):
    preemption = {
        "withinClusterQueue": random.choice(["Never", "LowerPriority", "LowerOrNewerEqualPriority"]),
        "reclaimWithinCohort": random.choice(["Never", "LowerPriority", "Any", "Any"]),
    }
    if preemption["reclaimWithinCohort"] != "Never" and random.random() < 0.3:
        preemption["borrowWithinCohort"] = {"policy": "LowerPriority"}
    return preemption


def breaches(tenants, usage):
    """The tenants that are past a limit. `usage` is by queue, flavor and resource, in whole units."""
    found = []

    def balance(tenant, key):
        """What it can spare for its parent. Negative if it borrows."""
        quota = tenant.quotas[key]
        spare = quota["nominalQuota"] - usage.get((tenant.name, *key), 0)
        spare += sum(balance(child, key) for child in tenants.values() if child.parent == tenant.name)
        if -spare > (quota.get("borrowingLimit", inf) if tenant.parent else 0):
            found.append((tenant.name, key))
        return min(spare, quota.get("lendingLimit", inf))

    for root in (tenant for tenant in tenants.values() if tenant.parent is None):
        for key in KEYS:
            balance(root, key)
    return found
