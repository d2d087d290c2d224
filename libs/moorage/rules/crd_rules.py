"""The structs' own checks, again in a form that the API server enforces. A test compares the two."""

from typing import Any

from moorage.model import budgets, duration, profiles, queues, topology
from moorage.model.names import HOSTNAME, SUBDOMAIN
from moorage.model.taints import Toleration

_REFERENCE = {"maxLength": 253, "pattern": f"^({SUBDOMAIN})?$"}


def _keyed_by(*keys: str) -> dict[str, Any]:
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)}


def _group_rules(parent: str) -> dict[str, str]:
    # A quantity has no type in the schema, so CEL sees it only through dyn.
    unlimited = "!has(dyn(r).borrowingLimit) && !has(dyn(r).lendingLimit)"
    return {
        f"borrowingLimit and lendingLimit need a {parent}": (
            f"has(self.{parent}) && self.{parent} != '' || !has(self.resourceGroups) || "
            f"self.resourceGroups.all(g, g.flavors.all(f, f.resources.all(r, {unlimited})))"
        ),
        "a resource may be in one group only": (
            "!has(self.resourceGroups) || self.resourceGroups.all(g, g.coveredResources.all(r, "
            "self.resourceGroups.exists_one(other, r in other.coveredResources)))"
        ),
    }


# CEL, by struct and message.
RULES: dict[type, dict[str, str]] = {
    queues.FlavorSpec: {
        "provisioningTimeout must be longer than 0": (
            "!has(self.provisioningTimeout) || self.provisioningTimeout.matches('[1-9]')"
        )
    },
    topology.TopologySpec: {
        "levels are immutable": "self.levels == oldSelf.levels",
        f"{HOSTNAME} may only be the last level": (
            f"self.levels.all(l, l.nodeLabel != '{HOSTNAME}' || l == self.levels[size(self.levels) - 1])"
        ),
    },
    Toleration: {
        "Exists takes no value": (
            "!has(self.operator) || self.operator != 'Exists' || !has(self.value) || self.value == ''"
        ),
        "operator must be Exists where there is no key": (
            "has(self.key) && self.key != '' || has(self.operator) && self.operator == 'Exists'"
        ),
        "tolerationSeconds needs the effect NoExecute": (
            "!has(self.tolerationSeconds) || has(self.effect) && self.effect == 'NoExecute'"
        ),
    },
    queues.ResourceGroup: {
        "each flavor must list exactly the coveredResources": (
            "self.flavors.all(f, size(f.resources) == size(self.coveredResources) && "
            "f.resources.all(r, r.name in self.coveredResources))"
        ),
        f"flavors times coveredResources may not pass {queues.MOST_QUOTAS}": (
            f"size(self.flavors) * size(self.coveredResources) <= {queues.MOST_QUOTAS}"
        ),
        "give a priority to all the group's flavors or none": (
            "self.flavors.all(f, has(f.priority) == has(self.flavors[0].priority))"
        ),
        "flavor priorities may not rise along the list": "self.flavors.map(f, has(f.priority), -f.priority).isSorted()",
    },
    queues.Preemption: {
        "borrowWithinCohort needs a reclaimWithinCohort other than Never": (
            "!has(self.borrowWithinCohort) || self.borrowWithinCohort.policy == 'Never' || "
            "self.reclaimWithinCohort != 'Never'"
        )
    },
    queues.FlavorFungibility: {
        "preference needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor": (
            "!has(self.preference) || self.whenCanBorrow == 'TryNextFlavor' && self.whenCanPreempt == 'TryNextFlavor'"
        )
    },
    budgets.Budget: {
        "a budget has either resource and hours, or cost": (
            "has(dyn(self).hours) != has(dyn(self).cost) && "
            "(has(self.resource) && self.resource != '') == has(dyn(self).hours)"
        ),
        "a budget of cost has no flavor": "!has(dyn(self).cost) || !has(self.flavor) || self.flavor == ''",
    },
    queues.ClusterQueueSpec: _group_rules("cohortName")
    | {
        "a budget's resource and flavor must be among the resourceGroups": (
            "!has(self.budgets) || self.budgets.all(b, !has(b.resource) || b.resource == '' || "
            "has(self.resourceGroups) && self.resourceGroups.exists(g, b.resource in g.coveredResources && "
            "(!has(b.flavor) || b.flavor == '' || g.flavors.exists(f, f.name == b.flavor))))"
        )
    },
    queues.CohortSpec: _group_rules("parentName"),
    queues.LocalQueueSpec: {"clusterQueue is immutable": "self.clusterQueue == oldSelf.clusterQueue"},
    profiles.ReplicaTarget: {
        "give either nodeName or nodeSelector": (
            "(has(self.nodeName) && self.nodeName != '') != (has(self.nodeSelector) && size(self.nodeSelector) > 0)"
        )
    },
}

# Further schema keywords, by struct and field.
KEYWORDS: dict[tuple[type, str], dict[str, Any]] = {
    (queues.FlavorSpec, "node_taints"): _keyed_by("key", "effect"),
    (queues.FlavorSpec, "provisioning_timeout"): {"maxLength": 64, "pattern": duration.PATTERN},
    (queues.ClusterQueueSpec, "default_exec_time"): {"maxLength": 64, "pattern": duration.PATTERN},
    (queues.ClusterQueueSpec, "max_exec_time"): {"maxLength": 64, "pattern": duration.PATTERN},
    (queues.FlavorSpec, "topology_name"): _REFERENCE,
    (topology.TopologySpec, "levels"): _keyed_by("nodeLabel"),
    (queues.FlavorQuotas, "name"): _REFERENCE,
    (queues.FlavorQuotas, "resources"): _keyed_by("name"),
    (queues.ResourceGroup, "covered_resources"): {"x-kubernetes-list-type": "set"},
    (queues.ResourceGroup, "flavors"): _keyed_by("name"),
    (queues.ClusterQueueSpec, "cohort_name"): _REFERENCE,
    (queues.CohortSpec, "parent_name"): _REFERENCE,
    (queues.LocalQueueSpec, "cluster_queue"): _REFERENCE,
    (profiles.ReplicaTarget, "node_name"): _REFERENCE,
}
