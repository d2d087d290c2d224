"""The log's shapes and nodes, and the specs of queues and cohorts, as the oracle's plain data."""

from collections import Counter
from math import inf

from tests.oracle.model import Node, Quota, Shape, Tenant, Term

QUEUE, GROUP, STAMP = (f"moorage.dev/{key}" for key in ("queue-name", "pod-group-name", "admission"))
REPLICA = "leaderworkerset.sigs.k8s.io/group-index"
# In seconds: the simulation's maxVictimGracePeriod, and how long after its grace period a pod is given up on.
LONGEST_GRACE, STRANDED_AFTER, OVERDUE_AFTER = 150, 30, 60
# The oracle has no namespaces, so a pod's is one more of its labels.
_NAMESPACE = "/namespace"

# By digest. Converting the same few shapes again and again would be much of a seed's cost.
_shapes = {}


def amount(resource, quantity):
    """The simulation states only whole numbers."""
    return int(quantity) * (1000 if resource == "cpu" else 1)


def without_predecessors(pods):
    """What one workload's pods hold, each given as its requests and whether it is terminating.

    Each slot may have one terminating predecessor, so up to half of them are left out: the largest, for each resource.
    """
    held = sum((Counter(requests) for requests, _ in pods), Counter())
    for resource in held:
        leaving = sorted((requests.get(resource, 0) for requests, terminating in pods if terminating), reverse=True)
        held[resource] -= sum(leaving[: len(pods) // 2])
    return +held


def shape_of(shape):
    if "digest" not in shape or shape["digest"] not in _shapes:
        own = {_NAMESPACE: {shape.get("namespace")}}
        _shapes[shape.get("digest")] = Shape(
            requests=shape["requests"],
            labels=shape.get("labels", {}) | {_NAMESPACE: shape.get("namespace")},
            node_selector=_selector(shape.get("nodeSelector", ())),
            ports=tuple(each["port"] for each in shape.get("ports", ())),
            affinity=_peer_terms(shape, "affinity"),
            anti_affinity=_peer_terms(shape, "antiAffinity"),
            spread=tuple(Term(s["key"], _selector(s["selector"]) | own, s["maxSkew"]) for s in shape.get("spread", ())),
            priority=shape.get("priority", 0),
            preempts=shape.get("preempts", True),
            terminating=shape.get("terminating", False),
            ties=ties_of(shape),
        )
    return _shapes[shape.get("digest")]


def ties_of(shape):
    """A required level is a slice that is larger than any gang."""
    asked = shape.get("topology", {})
    whole = [(asked["required"], 2**31)] if "required" in asked else []
    return *whole, *((each["topology"], each["size"]) for each in asked.get("slices", ()))


def node_of(node):
    return Node(node["allocatable"], node["labels"], not (node.get("cordoned") or node.get("taints")))


def tenants_of(specs):
    """`specs` are those of ClusterQueues and Cohorts, by name. A cohort that has none yet is an empty one."""
    tenants = {name: _tenant(spec) for name, spec in specs.items()}
    return {each.parent: Tenant() for each in tenants.values() if each.parent} | tenants


def _selector(requirements):
    selector = {}
    for each in requirements:
        selector[each["key"]] = set(each["values"]).intersection(selector.get(each["key"], each["values"]))
    return selector


def _peer_terms(shape, kind):
    terms = (each for each in shape.get("peerTerms", ()) if each["kind"] == kind)
    return tuple(
        Term(each["key"], _selector(each["peers"]["selector"]) | {_NAMESPACE: set(each["peers"]["namespaces"])})
        for each in terms
    )


def _tenant(spec):
    groups, preemption = spec.get("resourceGroups", ()), spec.get("preemption", {})
    borrowing = preemption.get("borrowWithinCohort", {})
    return Tenant(
        parent=spec.get("cohortName") or spec.get("parentName", ""),
        quotas={
            (flavor["name"], quota["name"]): _quota(quota)
            for group in groups
            for flavor in group["flavors"]
            for quota in flavor["resources"]
        },
        weight=int(spec.get("fairSharing", {}).get("weight", 1)),
        groups=tuple((group["coveredResources"], [each["name"] for each in group["flavors"]]) for group in groups),
        within=preemption.get("withinClusterQueue", "Never"),
        reclaim=preemption.get("reclaimWithinCohort", "Never"),
        borrow_threshold=borrowing.get("maxPriorityThreshold", inf) if "policy" in borrowing else None,
        stopped="stopPolicy" in spec,
    )


def _quota(quota):
    defaults = {"nominalQuota": 0, "borrowingLimit": inf, "lendingLimit": inf}
    return Quota(*(amount(quota["name"], quota[each]) if each in quota else defaults[each] for each in defaults))
