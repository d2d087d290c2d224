"""Finds the affinity and anti-affinity terms of existing pods that may select a new pod.

Each term that is found must be tested, and a tenant can run any number of pods with terms. So one namespace's terms
may cost only so much, counted in the keys and values that they have. Past that they no longer reach other namespaces,
and in their own the pods that they may select are refused.
"""

from collections.abc import Iterator
from itertools import chain

from moorage.events.shape import PeerTerm, Shape
from moorage.model.selectors import ANY_LABEL, anchors, weight_of
from moorage.placement.index.tallies import Label, tally, tally_in

MAX_WEIGHT = 10_000
_MAX_ANCHORS = 64
# In the place of a namespace, this stands for every namespace but a term's own.
_ELSEWHERE = ""

_Bucket = tuple[str, Label]


class ExistingTerms:
    def __init__(self) -> None:
        # By namespace, how many of its pods have each term.
        self._pods: dict[str, dict[PeerTerm, int]] = {}
        # By the namespace and a label of the pods that they may select: the terms, with how many namespaces have each.
        self._buckets: dict[_Bucket, dict[PeerTerm, int]] = {}
        self._bucket_weights: dict[_Bucket, int] = {}
        # By namespace, the weight of all its terms, and of those that look beyond it.
        self._weights: dict[str, int] = {}
        self._outward_weights: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self._pods)

    def count(self, namespace: str, term: PeerTerm, sign: int) -> bool:
        """Adds or removes one pod's term. Returns whether programs that were built before are now wrong."""
        if not tally_in(self._pods, namespace, term, sign):
            return False
        heavy = self._weights.get(namespace, 0) > MAX_WEIGHT
        weight = _weight(term)
        tally(self._weights, namespace, sign * weight)
        self._list(namespace, term, sign)
        if term.peers.only_namespace != namespace:
            reached = self._reaches_out(namespace)
            tally(self._outward_weights, namespace, sign * weight)
            if reached and self._reaches_out(namespace):
                self._list(_ELSEWHERE, term, sign)
            elif reached or self._reaches_out(namespace):
                # This term has taken the namespace over the limit, or back under it. That decides for all the others.
                for other in self._pods.get(namespace, ()):
                    if other != term and other.peers.only_namespace != namespace:
                        self._list(_ELSEWHERE, other, -sign)
        # A term that has gone leaves a count of 0, which does no harm, unless its going lifts a limit.
        return sign > 0 or heavy

    def too_many_for(self, shape: Shape) -> bool:
        """True if the terms in the pod's own namespace that may select it are past the limit."""
        if self._weights.get(shape.namespace, 0) <= MAX_WEIGHT:
            return False
        return sum(self._bucket_weights.get(each, 0) for each in _buckets_of(shape, shape.namespace)) > MAX_WEIGHT

    def candidates(self, shape: Shape) -> dict[PeerTerm, None]:
        buckets = _buckets_of(shape, _ELSEWHERE) if self._outward_weights else iter(())
        if shape.namespace in self._pods and not self.too_many_for(shape):
            buckets = chain(_buckets_of(shape, shape.namespace), buckets)
        return {term: None for bucket in buckets for term in self._buckets.get(bucket, ())}

    def _reaches_out(self, namespace: str) -> bool:
        return self._outward_weights.get(namespace, 0) <= MAX_WEIGHT

    def _list(self, namespace: str, term: PeerTerm, sign: int) -> None:
        weight = sign * _weight(term)
        labels = [] if term.peers.selector is None else anchors(term.peers.selector)
        # Each listing hashes the whole term, so one that names very many values is listed once, under any label.
        for label in labels if len(labels) <= _MAX_ANCHORS else [ANY_LABEL]:
            tally_in(self._buckets, (namespace, label), term, sign)
            tally(self._bucket_weights, (namespace, label), weight)


def _buckets_of(shape: Shape, namespace: str) -> Iterator[_Bucket]:
    return ((namespace, label) for label in (*shape.labels.items(), ANY_LABEL))


def _weight(term: PeerTerm) -> int:
    peers = term.peers
    return 1 + weight_of(peers.selector) + weight_of(peers.namespace_selector) + len(peers.namespaces)
