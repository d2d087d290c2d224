"""Counts, by node, of the pods that matter to other pods. A column is built when first asked for and kept current."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from moorage.events.facts import Namespace
from moorage.events.shape import Peers, PeerTerm, Shape
from moorage.model.selectors import ANY_LABEL, anchors, matches
from moorage.placement.index.counting import tally, tally_in
from moorage.placement.index.nodes import Ints, NodeTable

K = TypeVar("K")
Label = tuple[str, str]
# Pods by row.
Crowd = dict[int, int]

_MAX_COLUMNS = 1024


class Query(NamedTuple):
    all_of: tuple[Peers, ...]
    # Terminating pods count for affinity, but not for spreading.
    with_terminating: bool


# All that a selector can see of a pod: its namespace, its labels, and whether it is terminating.
_Look = tuple[str, tuple[Label, ...], bool]


class Census:
    def __init__(self, table: NodeTable, namespaces: Mapping[str, Namespace]) -> None:
        # Rises when a column is dropped, or a term appears that no pod had before.
        self.version = 0
        self._table = table
        self._namespaces = namespaces
        self._looks: dict[_Look, tuple[Crowd, list[Ints]]] = {}
        self._looks_by_label: dict[Label, dict[_Look, None]] = {}
        self._selected: dict[Query, Ints] = {}
        self._queries_by_label: dict[Label, list[Query]] = {}
        self._marks: dict[Hashable, Crowd] = {}
        self._marked: dict[Hashable, Ints] = {}
        self._terms_by_label: dict[Label, dict[PeerTerm, None]] = {}

    def selected(self, query: Query) -> Ints:
        column = self._selected.get(query)
        if column is None:
            column = self._selected[query] = self._table.ints()
            for label in _anchors(query.all_of[0]):
                self._queries_by_label.setdefault(label, []).append(query)
                for look in self._looks_by_label.get(label, ()):
                    if self._selects(query, look):
                        crowd, columns = self._looks[look]
                        columns.append(column)
                        _fill(column, crowd)
        return column

    def marked(self, mark: Hashable) -> Ints:
        """Pods that bear a mark: an affinity term, or one of those that `marks` gives."""
        column = self._marked.get(mark)
        if column is None:
            column = self._marked[mark] = self._table.ints()
            _fill(column, self._marks.get(mark, {}))
        return column

    @property
    def has_terms(self) -> bool:
        return bool(self._terms_by_label)

    def terms_about(self, shape: Shape) -> list[PeerTerm]:
        """The distinct terms of placed pods that select this one."""
        terms = (term for label in (*shape.labels.items(), ANY_LABEL) for term in self._terms_by_label.get(label, ()))
        return [term for term in terms if self.includes(term.peers, shape.namespace, shape.labels)]

    def includes(self, peers: Peers, namespace: str, labels: Mapping[str, str]) -> bool:
        if namespace not in peers.namespaces:
            known = self._namespaces.get(namespace)
            if not matches(peers.namespace_selector, known.labels if known else {}):
                return False
        return matches(peers.selector, labels)

    def count(self, row: int, shape: Shape, sign: int) -> None:
        look = shape.namespace, tuple(shape.labels.items()), shape.terminating
        crowd, columns = self._looks.get(look) or self._meet(look)
        for column in columns:
            column[row] += sign
        tally(crowd, row, sign)
        if not crowd:
            del self._looks[look]
            _unlist(self._looks_by_label, (*shape.labels.items(), ANY_LABEL), look)
        if shape.peer_terms or shape.ports or shape.volume_claims or shape.disks:
            for mark in marks(shape):
                self._count_mark(row, mark, sign)

    def trim(self) -> None:
        """Call it between pods, never while one's columns are being gathered."""
        if len(self._selected) + len(self._marked) > _MAX_COLUMNS:
            self.drop_columns()

    def drop_columns(self) -> None:
        self.version += 1
        self._marked.clear()
        if self._selected:
            self._selected.clear()
            self._queries_by_label.clear()
            for _, columns in self._looks.values():
                columns.clear()

    def _meet(self, look: _Look) -> tuple[Crowd, list[Ints]]:
        _, labels, _ = look
        columns = []
        for label in (*labels, ANY_LABEL):
            self._looks_by_label.setdefault(label, {})[look] = None
            columns += [self._selected[q] for q in self._queries_by_label.get(label, ()) if self._selects(q, look)]
        entry = self._looks[look] = Crowd(), columns
        return entry

    def _selects(self, query: Query, look: _Look) -> bool:
        namespace, labels, terminating = look
        counts = query.with_terminating or not terminating
        return counts and all(self.includes(peers, namespace, dict(labels)) for peers in query.all_of)

    def _count_mark(self, row: int, mark: Hashable, sign: int) -> None:
        if mark not in self._marks and isinstance(mark, PeerTerm):
            self.version += 1
            for label in _anchors(mark.peers):
                self._terms_by_label.setdefault(label, {})[mark] = None
        if (column := self._marked.get(mark)) is not None:
            column[row] += sign
        if tally_in(self._marks, mark, row, sign) and mark not in self._marks and isinstance(mark, PeerTerm):
            _unlist(self._terms_by_label, _anchors(mark.peers), mark)


def marks(shape: Shape) -> Iterator[Hashable]:
    yield from shape.peer_terms
    for port in shape.ports:
        yield port
        yield "port", port.protocol, port.port
    for claim in shape.volume_claims:
        yield "claim", shape.namespace, claim.name
    for disk in shape.disks:
        yield disk
        yield "disk", disk.source, disk.name


def _anchors(peers: Peers) -> list[Label]:
    return [] if peers.selector is None else anchors(peers.selector)


def _fill(column: Ints, crowd: Crowd) -> None:
    for row, pods in crowd.items():
        column[row] += pods


def _unlist(index: dict[Label, dict[K, None]], labels: Iterable[Label], key: K) -> None:
    for label in labels:
        del index[label][key]
        if not index[label]:
            del index[label]
