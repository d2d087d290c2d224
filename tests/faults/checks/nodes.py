"""Whether a pod may go on a node, and whether a workload could start, worked out the slow and obvious way."""

from collections import Counter

from tests.faults.checks.view import Occupant, usage


def objection(view, occupants, shape, name, flavor_labels=None):
    """The invariant that it would break beside `occupants`, and how. None if it fits."""
    node = view.nodes.get(name)
    if node is None or node.get("cordoned") or node.get("taints"):
        return "constraints", "the node is missing, cordoned or tainted"
    labels, here = node["labels"], [occupant.shape for occupant in occupants if occupant.node == name]
    if sum(each["requests"]["cpu"] for each in (shape, *here)) > node["allocatable"]["cpu"]:
        return "room", "the node has too little CPU"
    if not (_selects(shape.get("nodeSelector", ()), labels) and (flavor_labels or {}).items() <= labels.items()):
        return "constraints", "its selector or its flavor's does not match"
    if any(port in other.get("ports", ()) for other in here for port in shape.get("ports", ())):
        return "constraints", "its host port is taken"
    if is_pinned(shape):
        targets = view.facts["placement-profile"].get("pinning", {}).get("spec", {}).get("replicas", {}).get("targets")
        if sum(map(is_pinned, here)) >= sum(each["count"] for each in targets or () if each["nodeName"] == name):
            return "constraints", "the node is no target of its profile, or has all its replicas"
    placed = [
        (occupant.shape, view.nodes[occupant.node]["labels"]) for occupant in occupants if occupant.node in view.nodes
    ]
    if any(_repels(shape, other, labels, there) or _repels(other, shape, labels, there) for other, there in placed):
        return "constraints", "anti-affinity"
    for spread in shape.get("spread", ()):
        key, counted = spread["key"], ((s, there) for s, there in placed if not s.get("terminating"))
        counts = Counter(
            there[key] for other, there in counted if _selects(spread["selector"], other.get("labels", {}))
        )
        if (
            counts[labels[key]] + 1 - min(counts[each["labels"][key]] for each in view.nodes.values())
            > spread["maxSkew"]
        ):
            return "constraints", "topology spread"
    return None


def has_nodes(view, occupants, shape, count=1, flavor_labels=None):
    """The pods are alike, so taking the first node for each loses nothing."""
    occupants = list(occupants)
    for _ in range(count):
        node = next((name for name in view.nodes if not objection(view, occupants, shape, name, flavor_labels)), None)
        if node is None:
            return False
        occupants.append(Occupant(None, node, shape))
    return True


def flavors_with_quota(view, workload, *, surely=True):
    """To be sure, each StrictFIFO head elsewhere is taken to hold all that it asks for, on every flavor."""
    used, quotas = usage(view.admissions.values()), view.quotas
    for name in view.facts["cluster-queue"] if surely else ():
        for head in view.pending_in(name)[:1] if is_strict(view, name) and name != workload.queue else ():
            used.update({(name, flavor): head.count * head.shape["charge"]["cpu"] for flavor in quotas.flavors(name)})
    amount = workload.least * workload.shape["charge"]["cpu"]
    return [flavor for flavor in quotas.flavors(workload.queue) if quotas.allow(used, workload.queue, flavor, amount)]


def could_start(view, workload):
    """Without evicting anybody."""
    if not workload.queue:
        return has_nodes(view, view.occupants, workload.shape)
    flavors, queue = view.facts["flavor"], workload.queue
    blocked = is_strict(view, queue) and view.pending_in(queue)[0].id != workload.id
    if blocked or "stopPolicy" in view.queue(queue) or view.is_filtered_out(workload.id, queue):
        return False
    return all(name in flavors for name in view.quotas.flavors(queue)) and any(
        has_nodes(view, view.occupants, workload.shape, workload.least, flavors[name]["spec"]["nodeLabels"])
        for name in flavors_with_quota(view, workload)
    )


def is_strict(view, queue):
    return view.queue(queue).get("queueingStrategy") == "StrictFIFO"


def is_pinned(shape):
    return shape.get("labels", {}).get("app") == "pinned" and not shape.get("terminating")


def _selects(selector, labels):
    return all(labels.get(each["key"]) in each["values"] for each in selector)


def _repels(shape, other, labels, there):
    return any(
        labels[term["key"]] == there[term["key"]] and _selects(term["peers"]["selector"], other.get("labels", {}))
        for term in shape.get("peerTerms", ())
    )
