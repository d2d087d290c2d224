"""Whether a pod may go on a node: the oracle's filters, and a profile's replica targets."""

from tests.faults.checks.plain import shape_of
from tests.oracle import nodes
from tests.oracle.search import on_flavors


def objection(view, occupants, shape, name, flavor_labels=None):
    """The invariant that it would break beside `occupants`, and how. None if it fits."""
    placed = [(shape_of(each.shape), each.node) for each in occupants]
    plain = on_flavors(shape_of(shape), flavor_labels.items()) if flavor_labels else shape_of(shape)
    if why := nodes.objection(view.plain_nodes, placed, plain, name):
        return "room" if "too little" in why else "constraints", why
    if is_pinned(shape):
        targets = view.facts["placement-profile"].get("pinning", {}).get("spec", {}).get("replicas", {}).get("targets")
        replicas = sum(is_pinned(each.shape) for each in occupants if each.node == name)
        if replicas >= sum(each["count"] for each in targets or () if each["nodeName"] == name):
            return "constraints", "the node is no target of its profile, or has all its replicas"
    return None


def has_node(view, occupants, shape, flavor_labels=None):
    return any(not objection(view, occupants, shape, name, flavor_labels) for name in view.nodes)


def is_pinned(shape):
    return shape.get("labels", {}).get("app") == "pinned" and not shape.get("terminating")
