"""Counts on each node the pods that affect other pods, for pod affinity, topology spread, host ports and volumes.

Pods are counted in two ways: by the selectors that match them, and by their *traits*. A trait is something that a pod
has and that another pod may conflict with or be drawn to: an affinity term, a host port, a volume claim or a disk. A
column is built when first asked for, and then kept up to date.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from moorage.events.facts import Namespace
from moorage.events.shape import Peers, PeerTerm, Shape
from moorage.model.selectors import ANY_LABEL, anchors, matches
from moorage.placement.index.existing_terms import ExistingTerms
from moorage.placement.index.node_table import Ints, NodeTable
from moorage.placement.index.tallies import Label, tally, tally_in

K = TypeVar("K")
# The number of pods in each row, for the rows that have any.
PodsByRow = dict[int, int]

# Terms of existing pods, each with what a pod that has it counts for.
WeightedTerms = tuple[tuple[PeerTerm, int], ...]

_MAX_COLUMNS = 1024


class PodQuery(NamedTuple):
    """Selects the pods that match every entry of `all_of`."""

    all_of: tuple[Peers, ...]
    # Terminating pods count for pod affinity, but not for topology spread.
    with_terminating: bool


# All that a query can see of a pod: its namespace, its labels, and whether it is terminating. Pods with the same key
# are matched against each query only once.
_PodKey = tuple[str, tuple[Label, ...], bool]


class PodCounts:
    def __init__(self, table: NodeTable, namespaces: Mapping[str, Namespace]) -> None:
        # Rises when programs must be rebuilt: columns were dropped, or a pod brought an affinity term that no other
        # has.
        self.version = 0
        self._table = table
        self._namespaces = namespaces
        # For each key: where its pods are, and the columns of the queries that select them.
        self._pods: dict[_PodKey, tuple[PodsByRow, list[Ints]]] = {}
        # Keys whose last pod has gone. A search lifts the same pods again and again, so they are kept until `sync`.
        self._emptied: set[_PodKey] = set()
        self._keys_by_label: dict[Label, dict[_PodKey, None]] = {}
        self._query_columns: dict[PodQuery, Ints] = {}
        self._queries_by_label: dict[Label, list[PodQuery]] = {}
        self._pods_by_trait: dict[Hashable, PodsByRow] = {}
        self._trait_columns: dict[Hashable, Ints] = {}
        self.terms = ExistingTerms()
        self._term_columns: dict[WeightedTerms, Ints] = {}
        self._columns_by_term: dict[Hashable, list[tuple[Ints, int]]] = {}

    def selected(self, query: PodQuery) -> Ints:
        """A column of how many pods on each node the query selects."""
        column = self._query_columns.get(query)
        if column is None:
            column = self._query_columns[query] = self._table.ints()
            for label in _anchors(query.all_of[0]):
                self._queries_by_label.setdefault(label, []).append(query)
                for key in self._keys_by_label.get(label, ()):
                    if self._selects(query, key):
                        by_row, columns = self._pods[key]
                        columns.append(column)
                        _fill(column, by_row)
        return column

    def with_trait(self, trait: Hashable) -> Ints:
        """A column of how many pods on each node have the trait, which is any value that `_traits` yields."""
        column = self._trait_columns.get(trait)
        if column is None:
            column = self._trait_columns[trait] = self._table.ints()
            _fill(column, self._pods_by_trait.get(trait, {}))
        return column

    def with_terms(self, terms: WeightedTerms) -> Ints:
        """A column that adds up, on each node, the weights of these terms for the pods that have them."""
        column = self._term_columns.get(terms)
        if column is None:
            column = self._term_columns[terms] = self._table.ints()
            for term, weight in terms:
                self._columns_by_term.setdefault(term, []).append((column, weight))
                for row, pods in self._pods_by_trait.get(term, {}).items():
                    column[row] += pods * weight
        return column

    def terms_selecting(self, shape: Shape) -> list[PeerTerm]:
        """The distinct affinity and anti-affinity terms of existing pods that select this pod."""
        terms = self.terms.candidates(shape)
        return [term for term in terms if self.includes(term.peers, shape.namespace, shape.labels)]

    def includes(self, peers: Peers, namespace: str, labels: Mapping[str, str]) -> bool:
        if namespace not in peers.namespaces:
            known = self._namespaces.get(namespace)
            if not matches(peers.namespace_selector, known.labels if known else {}):
                return False
        return matches(peers.selector, labels)

    def count(self, row: int, shape: Shape, sign: int) -> None:
        key = shape.namespace, tuple(shape.labels.items()), shape.terminating
        by_row, columns = self._pods.get(key) or self._add_key(key)
        for column in columns:
            column[row] += sign
        tally(by_row, row, sign)
        if not by_row:
            self._emptied.add(key)
        if shape.peer_terms or shape.ports or shape.volume_claims or shape.disks:
            for trait in _traits(shape):
                if (counts := self._trait_columns.get(trait)) is not None:
                    counts[row] += sign
                tally_in(self._pods_by_trait, trait, row, sign)
            for term in shape.peer_terms:
                self.version += self.terms.count(shape.namespace, term, sign)
                for column, weight in self._columns_by_term.get(term, ()):
                    column[row] += sign * weight

    def sync(self) -> None:
        while self._emptied:
            if not self._pods[key := self._emptied.pop()][0]:
                del self._pods[key]
                _unlist(self._keys_by_label, _labels_of(key), key)

    def trim(self) -> None:
        """Drops all columns if there are too many.

        Never call this while a Program is being built, since the columns that it already has would stop being updated.
        """
        if len(self._query_columns) + len(self._trait_columns) + len(self._term_columns) > _MAX_COLUMNS:
            self.drop_columns()

    def drop_columns(self) -> None:
        self.version += 1
        self._trait_columns.clear()
        self._term_columns.clear()
        self._columns_by_term.clear()
        if self._query_columns:
            self._query_columns.clear()
            self._queries_by_label.clear()
            for _, columns in self._pods.values():
                columns.clear()

    def _add_key(self, key: _PodKey) -> tuple[PodsByRow, list[Ints]]:
        columns = []
        for label in _labels_of(key):
            self._keys_by_label.setdefault(label, {})[key] = None
            columns += [self._query_columns[q] for q in self._queries_by_label.get(label, ()) if self._selects(q, key)]
        entry = self._pods[key] = PodsByRow(), columns
        return entry

    def _selects(self, query: PodQuery, key: _PodKey) -> bool:
        namespace, pairs, terminating = key
        counts, labels = query.with_terminating or not terminating, dict(pairs)
        return counts and all(self.includes(peers, namespace, labels) for peers in query.all_of)


def _traits(shape: Shape) -> Iterator[Hashable]:
    """A port or a disk yields two traits: itself, and a broader one that ignores the address or the read-only flag."""
    yield from shape.peer_terms
    for port in shape.ports:
        yield port
        yield "port", port.protocol, port.port
    for claim in shape.volume_claims:
        if not claim.template:
            yield "claim", shape.namespace, claim.name
    for disk in shape.disks:
        yield disk
        yield "disk", disk.source, disk.name


def _labels_of(key: _PodKey) -> tuple[Label, ...]:
    """What a pod is indexed under. Its namespace is there as the value of a label that has no key."""
    return *key[1], ANY_LABEL, ("", key[0])


def _anchors(peers: Peers) -> list[Label]:
    """A selector that insists on no label need still be tried only on the pods of its own namespace."""
    labels = [] if peers.selector is None else anchors(peers.selector)
    return [("", peers.only_namespace)] if labels == [ANY_LABEL] else labels


def _fill(column: Ints, by_row: PodsByRow) -> None:
    for row, pods in by_row.items():
        column[row] += pods


def _unlist(index: dict[Label, dict[K, None]], labels: Iterable[Label], key: K) -> None:
    for label in labels:
        del index[label][key]
        if not index[label]:
            del index[label]
