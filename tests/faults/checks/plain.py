"""The log's shapes and nodes, and the specs of queues and cohorts, as the oracle's plain data."""

from math import inf

from tests.oracle.model import Node, Quota, Shape, Tenant, Term

# By digest. Converting the same few shapes again and again would be much of a seed's cost.
_shapes = {}


def amount(resource, quantity):
    """The simulation states only whole numbers."""
    return int(quantity) * (1000 if resource == "cpu" else 1)


def shape_of(shape):
    if "digest" not in shape or shape["digest"] not in _shapes:
        _shapes[shape.get("digest")] = Shape(
            requests=shape["requests"],
            labels=shape.get("labels", {}),
            node_selector=_selector(shape.get("nodeSelector", ())),
            ports=tuple(each["port"] for each in shape.get("ports", ())),
            affinity=_peer_terms(shape, "affinity"),
            anti_affinity=_peer_terms(shape, "antiAffinity"),
            spread=tuple(Term(s["key"], _selector(s["selector"]), s["maxSkew"]) for s in shape.get("spread", ())),
            priority=shape.get("priority", 0),
            preempts=shape.get("preempts", True),
            terminating=shape.get("terminating", False),
        )
    return _shapes[shape.get("digest")]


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
    return tuple(Term(each["key"], _selector(each["peers"]["selector"])) for each in terms)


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
