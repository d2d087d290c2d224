"""InterPodAffinity: the filter and the score, from the pod's own terms and from existing pods' terms that select it."""

from moorage.events.shape import Peers, PeerTerm, Shape
from moorage.placement.index.existing_terms import MAX_WEIGHT
from moorage.placement.index.node_table import Ints
from moorage.placement.index.pod_counts import PodQuery
from moorage.placement.kernel import kernel
from moorage.placement.profile import Profile
from moorage.placement.reasons import Reason, Rejected
from moorage.placement.snapshot import Cluster

_EXISTING_ANTI_AFFINITY = Reason("node(s) didn't satisfy existing pods anti-affinity rules", "peers")
_TOO_MANY_TERMS = (
    f"Moorage does not support more than {MAX_WEIGHT:,} keys and values in the affinity and anti-affinity terms of the "
    "running pods in its namespace that may select it"
)
# A program that is built from more terms of existing pods than this counts as bulky.
_USUAL_TERMS = 256


def required(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    if not (shape.peer_terms or cluster.pod_counts.terms):
        return []
    if cluster.pod_counts.terms.too_many_for(shape):
        raise Rejected(_TOO_MANY_TERMS, "peers", watches=((),))
    filters = _required_affinity(cluster, shape)
    for term in shape.peer_terms:
        if term.kind == "antiAffinity" and cluster.table.has_label(term.key):
            reason = Reason("node(s) didn't match pod anti-affinity rules", "peers", watches=(term.peers.selector,))
            pods = _by_domain(cluster, _selected(cluster, term.peers), term.key)
            filters.append(kernel.DomainOccupied(reason, pods))
    repelling = [(term, 1) for term in cluster.pod_counts.terms_selecting(shape) if term.kind == "antiAffinity"]
    return filters + [kernel.DomainOccupied(_EXISTING_ANTI_AFFINITY, pods) for pods in _by_key(cluster, repelling)]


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
    if not (shape.peer_terms or cluster.pod_counts.terms):
        return None
    terms = [
        (_by_domain(cluster, _selected(cluster, term.peers), term.key), term.weight)
        for term in shape.peer_terms
        if term.kind == "preference" and cluster.table.has_label(term.key)
    ]
    prefers = any(term.kind == "preference" for term in shape.peer_terms)
    if not prefers and profile.ignore_preferred_terms_of_existing_pods:
        return None
    existing = [
        (term, weight)
        for term in cluster.pod_counts.terms_selecting(shape)
        if (weight := profile.hard_pod_affinity_weight if term.kind == "affinity" else term.weight)
    ]
    # The kernel passes over a column that adds up to 0, so attraction and repulsion must not share one.
    for sign in (1, -1) if existing else ():
        alike = [(term, abs(weight)) for term, weight in existing if weight * sign > 0]
        terms += [(pods, sign) for pods in _by_key(cluster, alike)]
    return kernel.PodAffinity(terms) if prefers or existing else None


def _by_key(cluster: Cluster, terms: list[tuple[PeerTerm, int]]) -> list[kernel.DomainCounts]:
    """Adds up existing pods' terms by topology key, so that any number of them costs a column for each node label."""
    by_key: dict[str, list[tuple[PeerTerm, int]]] = {}
    for term, weight in terms:
        if cluster.table.has_label(term.key):
            by_key.setdefault(term.key, []).append((term, weight))
    # The columns' keys hold all these terms, and must not outlast their pods for long.
    cluster.bulky_programs += len(terms) > _USUAL_TERMS
    return [_by_domain(cluster, cluster.pod_counts.with_terms(tuple(each)), key) for key, each in by_key.items()]


def _selected(cluster: Cluster, *all_of: Peers) -> Ints:
    return cluster.pod_counts.selected(PodQuery(all_of, with_terminating=True))


def _by_domain(cluster: Cluster, counts: Ints, key: str) -> kernel.DomainCounts:
    domains = cluster.table.label(key)
    return kernel.DomainCounts(counts, domains.ids, len(domains.values))
