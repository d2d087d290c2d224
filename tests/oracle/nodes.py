"""kube-scheduler's filters, and a search through every order and every node for a workload's pods."""

from collections import Counter


def selects(selector, labels):
    return all(labels.get(key) in values for key, values in selector.items())


def objection(nodes, placed, shape, name):
    """The filter that keeps the pod off this node, if any does. `placed` has pairs of a shape and a node's name."""
    node = nodes.get(name)
    if node is None or not node.schedulable:
        return "the node is missing, cordoned or tainted"
    if not selects(shape.node_selector, node.labels):
        return "its selector or its flavor's does not match"
    here = [other for other, there in placed if there == name]
    for resource, amount in shape.requests.items():
        if amount + sum(other.requests.get(resource, 0) for other in here) > node.allocatable.get(resource, 0):
            return f"the node has too little {resource}"
    if any(port in other.ports for port in shape.ports for other in here):
        return "its host port is taken"
    peers = [(other, nodes[there].labels) for other, there in placed if there in nodes]
    for other, there in peers:
        for terms, target in (shape.anti_affinity, other), (other.anti_affinity, shape):
            if any(node.labels[t.key] == there[t.key] and selects(t.selector, target.labels) for t in terms):
                return "anti-affinity"
    if shape.affinity and not _has_company(shape, node, peers):
        return "affinity"
    if any(_skew(nodes, peers, shape, node, term) > term.max_skew for term in shape.spread):
        return "topology spread"
    return None


def _has_company(shape, node, peers):
    def is_wanted(other):
        return all(selects(term.selector, other.labels) for term in shape.affinity)

    wanted = [there for other, there in peers if is_wanted(other)]
    if not wanted:
        # The first pod of a set that wants its own company may go anywhere.
        return is_wanted(shape)
    return all(any(there[term.key] == node.labels[term.key] for there in wanted) for term in shape.affinity)


def _skew(nodes, peers, shape, node, term):
    """Only nodes that the pod's selector matches form domains, and only the pods on them count."""
    domains = {each.labels[term.key] for each in nodes.values() if selects(shape.node_selector, each.labels)}
    counts = Counter(
        there[term.key]
        for other, there in peers
        if not other.terminating and selects(term.selector, other.labels) and selects(shape.node_selector, there)
    )
    own = selects(term.selector, shape.labels)
    return counts[node.labels[term.key]] + own - min(counts[domain] for domain in domains)


def _keeps_ties(shape, nodes):
    """Only the last run may be short, so only one domain may have pods beyond whole runs."""
    by_domain = ((Counter(node.labels[key] for node in nodes), size) for key, size in shape.ties)
    return all(sum(count % size > 0 for count in counts.values()) <= 1 for counts, size in by_domain)


def assignment(nodes, placed, shapes, counts, given=None):
    """Pairs of a pod set's index and a node, in an order in which each pod passes. None if there is no such order.

    `given` has the nodes of each pod set, if only the order is to be found.
    """
    order_matters = any(shape.affinity or shape.spread for shape in shapes)
    tried = set()

    def extend(chosen):
        taken = Counter(index for index, _ in chosen)
        left = [index for index, count in enumerate(counts) if taken[index] < count]
        if not left:
            pod_sets = ([nodes[name] for index, name in chosen if index == own] for own in range(len(shapes)))
            return chosen if all(map(_keeps_ties, shapes, pod_sets)) else None
        # What can follow depends on where the pods are, and not on the order in which they came.
        if (key := tuple(sorted(chosen))) in tried:
            return None
        tried.add(key)
        others = [*placed, *((shapes[index], name) for index, name in chosen)]
        for index in left if order_matters else left[:1]:
            for name in nodes:
                offered = given is None or chosen.count((index, name)) < given[index].count(name)
                passes = offered and not objection(nodes, others, shapes[index], name)
                if passes and (found := extend((*chosen, (index, name)))):
                    return found
        return None

    return extend(())
