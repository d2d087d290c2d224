"""PodTopologySpread: the filter for DoNotSchedule constraints (`hard`), and the score for ScheduleAnyway (`soft`)."""

from moorage.events.shape import Peers, Shape, Spread, spread_of
from moorage.model.affinity import TopologySpreadConstraint
from moorage.model.names import HOSTNAME, ZONE
from moorage.model.selectors import Selector, matches
from moorage.placement.index import masks
from moorage.placement.index.node_table import Ints
from moorage.placement.index.pod_counts import PodQuery
from moorage.placement.kernel import kernel
from moorage.placement.profile import Profile
from moorage.placement.reasons import Reason
from moorage.placement.snapshot import Cluster

_SYSTEM_DEFAULTS = (
    TopologySpreadConstraint(3, HOSTNAME, "ScheduleAnyway"),
    TopologySpreadConstraint(5, ZONE, "ScheduleAnyway"),
)
_SKEWED = "node(s) didn't match pod topology spread constraints"
_UNLABELLED = Reason(f"{_SKEWED} (missing required label)", hopeless=True)


def hard_constraints(cluster: Cluster, profile: Profile, shape: Shape) -> tuple[Spread, ...]:
    """The pod's DoNotSchedule constraints, or else those that its profile gives it."""
    return tuple(each for each in _constraints(cluster, profile, shape) if each.hard)


def hard(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    if not (shape.spread or profile.default_constraints):
        return []
    constraints = hard_constraints(cluster, profile, shape)
    unlabelled = masks.lacking(cluster.table, *[each.key for each in constraints])
    filters: list[kernel.Filter] = []
    for each in constraints:
        reason = Reason(_SKEWED, "peers", watches=(each.selector,))
        pods = _pods(cluster, shape, each, unlabelled)
        filters.append(kernel.Marked(_UNLABELLED, masks.lacking(cluster.table, each.key)))
        counts_itself = matches(each.selector, shape.labels)
        filters.append(kernel.Skewed(reason, pods, each.max_skew, each.min_domains, counts_itself))
    return filters


def soft(cluster: Cluster, profile: Profile, shape: Shape) -> kernel.Score | None:
    if not (shape.spread or shape.owner in cluster.state.owners or cluster.state.services):
        return None
    constraints = [each for each in _constraints(cluster, profile, shape) if not each.hard]
    if not constraints:
        return None
    # A node that lacks a topology label normally gets no points. The system defaults are the exception, because they
    # must work on clusters without zones.
    table, lenient = cluster.table, not shape.spread and profile.default_constraints is None
    ignored = masks.nowhere(table) if lenient else masks.lacking(table, *[each.key for each in constraints])
    terms = [(_pods(cluster, shape, each, ignored), each.max_skew) for each in constraints]
    return kernel.TopologySpread(terms, [each.key == HOSTNAME for each in constraints], ignored)


def _constraints(cluster: Cluster, profile: Profile, shape: Shape) -> tuple[Spread, ...]:
    if shape.spread:
        return shape.spread
    selector = _siblings(cluster, shape)
    defaults = _SYSTEM_DEFAULTS if profile.default_constraints is None else profile.default_constraints
    return tuple(spread_of(each, selector, {}) for each in defaults) if selector else ()


def _siblings(cluster: Cluster, shape: Shape) -> Selector:
    """Selects the pods that share this one's Services and its controller."""
    services = cluster.services.members(shape.namespace) if shape.labels else ()
    selector = [each for service in services if matches(service.selector, shape.labels) for each in service.selector]
    if owner := cluster.state.owners.get(shape.owner):
        selector += owner.selector
    return tuple(dict.fromkeys(selector))


def _pods(cluster: Cluster, shape: Shape, constraint: Spread, unlabelled: Ints) -> kernel.DomainCounts:
    """Counts the pods that the constraint selects in each domain, leaving out the nodes that are not eligible."""
    table, excluded = cluster.table, [unlabelled]
    if constraint.honor_affinity and (shape.node_selector or shape.node_affinity.required):
        excluded.append(masks.unmatched(table, shape.node_selector, shape.node_affinity.required))
    if constraint.honor_taints:
        excluded.append(masks.repelling(table, shape.tolerations))
    # An empty selector usually matches every pod, but kube-scheduler's topology spread counts none for it.
    peers = Peers(constraint.selector or None, (shape.namespace,))
    counts = cluster.pod_counts.selected(PodQuery((peers,), with_terminating=False))
    domains = table.label(constraint.key)
    return kernel.DomainCounts(counts, domains.ids, len(domains.values), masks.any_of(table, excluded))
