"""The plugins about the node itself: NodeUnschedulable, TaintToleration, NodeAffinity, NodePorts and ImageLocality."""

from array import array

from msgspec.structs import replace

from moorage.events.shape import EVERY_PORT, HostPort, Shape
from moorage.model.affinity import PreferredNodes
from moorage.model.taints import CORDON, Toleration, tolerated
from moorage.placement.index import masks
from moorage.placement.index.node_table import NodeTable
from moorage.placement.kernel import kernel
from moorage.placement.profile import Profile
from moorage.placement.reasons import Reason, Rejected
from moorage.placement.snapshot import Cluster

_CORDONED = Reason("node(s) were unschedulable", hopeless=True)
_TAINTED = Reason("node(s) had untolerated taint(s)", hopeless=True)
_NOT_NAMED = Reason("node(s) didn't satisfy plugin(s) [NodeAffinity]", hopeless=True)
_NOT_ENFORCED = Reason("node(s) didn't match scheduler-enforced node affinity", hopeless=True)
_UNMATCHED = Reason("node(s) didn't match Pod's node affinity/selector", hopeless=True)
_UNDECLARED = Reason("node(s) didn't match Pod's required features", hopeless=True)
_UNREADABLE = Reason("node(s) had a value that Moorage does not support; see the node's Events", hopeless=True)
_PORT_TAKEN = Reason("node(s) didn't have free ports for the requested pod ports", "room")

_MAX_SCORE, _MIN_SCORE = kernel.Constant(100), kernel.Constant(0)

# ImageLocality rises from 0 to 100 between these total sizes. The upper one is multiplied by the number of containers.
_SMALL_IMAGE = 23 * 2**20
_LARGE_IMAGE = 1000 * 2**20


def cordons(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    cordoned = masks.cordons(cluster.table)
    # `values` always has None, so a length of 1 means that no node is cordoned.
    if len(cordoned.values) == 1 or tolerated(CORDON, shape.tolerations):
        return []
    return [kernel.Marked(_CORDONED, cordoned.ids)]


def node_name(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    """NodeName has nothing to check: a pod with `spec.nodeName` is already bound, so no scheduler is asked about it."""
    return []


def taints(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    if len(masks.taints(cluster.table).values) == 1:
        return []
    return [kernel.Marked(_TAINTED, masks.repelling(cluster.table, shape.tolerations))]


def named_nodes(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    """NodeAffinity's preFilter. If every term lists nodes by name, as for a DaemonSet's pod, all others are refused."""
    required = shape.node_affinity.required
    if not (required and required.node_selector_terms):
        return []
    named: set[str] = set()
    for term in required.node_selector_terms:
        lists = [set(field.values) for field in term.match_fields if field.operator == "In"]
        if not lists:
            return []
        named |= set.intersection(*lists)
    if not named:
        raise Rejected("pod affinity terms conflict", "nodes")
    return [kernel.Marked(_NOT_NAMED, masks.not_named(cluster.table, *named))]


def affinity(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    filters: list[kernel.Filter] = []
    table, required = cluster.table, shape.node_affinity.required
    if enforced := profile.added_affinity.required:
        filters.append(kernel.Marked(_NOT_ENFORCED, masks.failing_terms(table, enforced)))
    if required or shape.node_selector:
        filters.append(kernel.Marked(_UNMATCHED, masks.unmatched(table, shape.node_selector, required)))
    return filters


def features(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    """NodeDeclaredFeatures. It also keeps every pod off the nodes that Moorage could not read in full."""
    table = cluster.table
    filters: list[kernel.Filter] = [kernel.Marked(_UNREADABLE, masks.unreadable(table))] if table.unreadable else []
    if shape.node_features:
        filters.append(kernel.Marked(_UNDECLARED, masks.undeclared(table, shape.node_features)))
    return filters


def ports(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    filters: list[kernel.Filter] = []
    for port in shape.ports:
        # A port on one address conflicts with that address and with the wildcard. The wildcard conflicts with any.
        conflicts = (port, replace(port, address="")) if port.address else (("port", port.protocol, port.port),)
        filters += [kernel.Marked(_PORT_TAKEN, cluster.pod_counts.with_trait(conflict)) for conflict in conflicts]
    for protocol in dict.fromkeys(port.protocol for port in shape.ports) if shape.ports else ():
        filters.append(kernel.Marked(_PORT_TAKEN, cluster.pod_counts.with_trait(HostPort(protocol, EVERY_PORT))))
    return filters


def soft_taints(cluster: Cluster, profile: Profile, shape: Shape) -> kernel.Score:
    table = cluster.table
    if len(masks.taints(table).values) == 1:
        return _MAX_SCORE
    return table.remember(("soft taints", shape.tolerations), lambda: _soft_taints(table, shape.tolerations))


def _soft_taints(table: NodeTable, tolerations: tuple[Toleration, ...]) -> kernel.Score:
    attribute = masks.taints(table)
    counts = [
        sum(taint.effect == "PreferNoSchedule" and not tolerated(taint, tolerations) for taint in each or ())
        for each in attribute.values
    ]
    if not any(counts):
        return _MAX_SCORE
    return kernel.Proportion(kernel.as_reals(kernel.lookup(attribute.ids, array("i", counts))), True)


def preferred_affinity(cluster: Cluster, profile: Profile, shape: Shape) -> kernel.Score | None:
    table, terms = cluster.table, profile.added_affinity.preferred + shape.node_affinity.preferred
    return table.remember(("preferred", terms), lambda: _preferred(table, terms)) if terms else None


def _preferred(table: NodeTable, terms: tuple[PreferredNodes, ...]) -> kernel.Score:
    weights = table.reals()
    for term in terms:
        matching = kernel.below(masks.failing_term(table, term.preference), 1)
        kernel.add_at(weights, kernel.rows_of(matching), term.weight)
    return kernel.Proportion(weights, False)


def images(cluster: Cluster, profile: Profile, shape: Shape) -> kernel.Score:
    table, on_nodes = cluster.table, cluster.table.images
    if on_nodes.keys().isdisjoint(shape.images):
        return _MIN_SCORE

    def score() -> kernel.Score:
        # An image that few nodes have counts for less. Otherwise those few nodes would get every pod that uses it.
        present = filter(None, map(on_nodes.get, shape.images))
        scaled = [(int(size * (len(rows) / len(table))), rows) for size, rows in present]
        if sum(size for size, _ in scaled) <= _SMALL_IMAGE:
            return _MIN_SCORE
        sizes = table.reals()
        for size, rows in scaled:
            kernel.add_at(sizes, rows, size)
        return kernel.Ramp(sizes, _SMALL_IMAGE, _LARGE_IMAGE * len(shape.images))

    return table.remember(("images", shape.images), score)
