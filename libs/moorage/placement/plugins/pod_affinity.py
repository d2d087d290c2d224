"""InterPodAffinity: the filter and the score, from the pod's own terms and from existing pods' terms that select it."""

from moorage.events.shape import Peers, Shape
from moorage.placement.index.node_table import Ints
from moorage.placement.index.pod_counts import PodQuery
from moorage.placement.kernel import kernel
from moorage.placement.profile import Profile
from moorage.placement.reasons import Reason
from moorage.placement.snapshot import Cluster

_EXISTING_ANTI_AFFINITY = Reason("node(s) didn't satisfy existing pods anti-affinity rules", "peers")


def required(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    if not (shape.peer_terms or cluster.pod_counts.has_terms):
        return []
    filters = _required_affinity(cluster, shape)
    for term in shape.peer_terms:
        if term.kind == "antiAffinity":
            reason = Reason("node(s) didn't match pod anti-affinity rules", "peers", watches=(term.peers.selector,))
            pods = _by_domain(cluster, _selected(cluster, term.peers), term.key)
            filters.append(kernel.DomainOccupied(reason, pods))
    for term in cluster.pod_counts.terms_selecting(shape):
        if term.kind == "antiAffinity":
            pods = _by_domain(cluster, cluster.pod_counts.with_trait(term), term.key)
            filters.append(kernel.DomainOccupied(_EXISTING_ANTI_AFFINITY, pods))
    return filters


def _required_affinity(cluster: Cluster, shape: Shape) -> list[kernel.Filter]:
    terms = [term for term in shape.peer_terms if term.kind == "affinity"]
    if not terms:
        return []
    # As in kube-scheduler, an existing pod counts only if it matches all of the required terms.
    counts = _selected(cluster, *(term.peers for term in terms))
    itself = all(cluster.pod_counts.includes(term.peers, shape.namespace, shape.labels) for term in terms)
    watches = (terms[0].peers.selector,)
    reason = Reason("node(s) didn't match pod affinity rules", "peers", hopeless=True, watches=watches)
    return [kernel.NoMatchingPod(reason, [_by_domain(cluster, counts, term.key) for term in terms], itself)]


def preferred(cluster: Cluster, profile: Profile, shape: Shape) -> kernel.Score | None:
    if not (shape.peer_terms or cluster.pod_counts.has_terms):
        return None
    terms = [
        (_by_domain(cluster, _selected(cluster, term.peers), term.key), term.weight)
        for term in shape.peer_terms
        if term.kind == "preference"
    ]
    if not terms and profile.ignore_preferred_terms_of_existing_pods:
        return None
    for term in cluster.pod_counts.terms_selecting(shape):
        if weight := profile.hard_pod_affinity_weight if term.kind == "affinity" else term.weight:
            terms.append((_by_domain(cluster, cluster.pod_counts.with_trait(term), term.key), weight))
    return kernel.PodAffinity(terms) if terms else None


def _selected(cluster: Cluster, *all_of: Peers) -> Ints:
    return cluster.pod_counts.selected(PodQuery(all_of, with_terminating=True))


def _by_domain(cluster: Cluster, counts: Ints, key: str) -> kernel.DomainCounts:
    domains = cluster.table.label(key)
    return kernel.DomainCounts(counts, domains.ids, len(domains.values))
