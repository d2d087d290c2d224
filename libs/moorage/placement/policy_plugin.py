"""Runs a user's node policy as a filter or a score, and shows it the nodes as numpy arrays.

numpy is slow to import, so nothing may import this module until a pod uses a policy.
"""

from array import array
from collections.abc import Callable, Hashable
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from moorage.events.shape import Shape
from moorage.model.notifications import PolicyFailed, report
from moorage.placement.index.node_metadata import Source
from moorage.placement.index.node_table import Reals
from moorage.placement.index.resources import UNLISTED
from moorage.placement.kernel import kernel
from moorage.placement.points import NodeFilter, NodeScore, NodesView, PodView
from moorage.placement.profile import NodePolicy
from moorage.placement.reasons import Reason
from moorage.placement.snapshot import Cluster

_MAX_ERROR = 300
_TEXT = np.dtypes.StringDType()
_Method = Callable[[PodView, NodesView], ArrayLike]


class PolicyPlugin:
    """One policy, as either a filter or a score, for one shape.

    The answer is kept until something that the policy read may have changed. Only annotations and usage are checked
    here, because a change to a node discards the whole Program, and this object with it.
    """

    _filter: kernel.Filter
    _score: kernel.Score

    def __init__(self, cluster: Cluster, named: NodePolicy, shape: Shape) -> None:
        # Why the last call to the policy failed, if it did.
        self.error = ""
        # Over all calls so far: the label and annotation keys that the policy read, and whether it read `requested`.
        self.keys: set[str] = set()
        self.reads_usage = False
        self._cluster = cluster
        self._named = named
        self._shape = shape
        self._asked_with: tuple[int, int] | None = None

    def filter(self) -> kernel.Filter:
        """A policy that fails refuses every node."""
        if self._asked_with != self._inputs():
            name, policy, annotations = self._named
            assert isinstance(policy, NodeFilter)
            nodes = _Nodes(self._cluster, annotations)
            allowed = self._ask("nodeFilter", policy.filter_nodes, nodes)
            refused = np.ones(len(self._cluster.table.nodes), np.intc)
            if self.error:
                text = f"node(s) were refused because the filter {name} failed ({self.error})"
            else:
                text = f"node(s) didn't satisfy plugin(s) [{name}]"
                refused[nodes.rows] = np.logical_not(allowed)
            self._filter = kernel.Marked(Reason(text, hopeless=not nodes.reads_usage), array("i", refused.tobytes()))
        return self._filter

    def score(self) -> kernel.Score:
        """A policy that fails gives every node NaN, which earns no points."""
        if self._asked_with != self._inputs():
            _, policy, annotations = self._named
            assert isinstance(policy, NodeScore)
            nodes = _Nodes(self._cluster, annotations)
            numbers = self._ask("nodeScore", policy.score_nodes, nodes)
            scores = np.full(len(self._cluster.table.nodes), np.nan)
            if not self.error:
                scores[nodes.rows] = numbers
            self._score = kernel.Ranking(array("d", scores.tobytes()))
        return self._score

    def _inputs(self) -> tuple[int, int]:
        """The versions of the annotations and of the usage, each 0 if the policy does not depend on it."""
        cluster = self._cluster
        return cluster.metadata.version if self._named.annotations else 0, cluster.moves if self.reads_usage else 0

    def _ask(self, point: str, method: _Method, nodes: "_Nodes") -> NDArray[Any]:
        """Calls the policy, and records what it read and whether it failed."""
        values, self.error = _call(point, method, self._shape, nodes)
        if self.error:
            report(PolicyFailed(point=point, policy=self._named.name, cluster_queue="", message=self.error))
        self.keys |= nodes.keys
        self.reads_usage |= nodes.reads_usage
        self._asked_with = self._inputs()
        return values


class _Nodes:
    """The NodesView for one call of a policy. It records what the policy reads.

    Every array is a copy, so that no policy can alter the columns that decide what fits.
    """

    def __init__(self, cluster: Cluster, annotations: tuple[str, ...]) -> None:
        self.keys: set[str] = set()
        self.reads_usage = False
        self._cluster = cluster
        self._annotations = annotations
        table = cluster.table
        # Nodes are shown in order of name. Row order depends on when nodes came and went, so it differs between
        # services, and the scorer and the binder must get the same answer.
        self.rows: NDArray[np.intp] = table.remember(
            "rows by name", lambda: np.array([table.rows[name] for name in sorted(table.rows)], np.intp)
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> NDArray[Any]:
        return self._each("names", self._cluster.table.names.__getitem__, _TEXT)

    def label(self, key: str) -> NDArray[Any]:
        return self._text("label", key, 0)

    def has_label(self, key: str) -> NDArray[np.bool_]:
        self._note("label", key)
        return self._each(("has", key), lambda row: key in self._cluster.metadata.of(row, "label"), bool)

    def label_number(self, key: str) -> NDArray[np.float64]:
        self._note("label", key)
        return self._copy(self._cluster.metadata.numbers("label", key))

    def annotation(self, key: str) -> NDArray[Any]:
        return self._text("annotation", key, self._cluster.metadata.version)

    def annotation_number(self, key: str) -> NDArray[np.float64]:
        self._note("annotation", key)
        return self._copy(self._cluster.metadata.numbers("annotation", key))

    def allocatable(self, resource: str) -> NDArray[np.float64]:
        resources = self._cluster.resources
        amounts = self._copy(resources.allocatable(resource))
        if resource in resources.backed:
            amounts = np.where(amounts == UNLISTED, 0, amounts)
            amounts.flags.writeable = False
        return amounts

    def requested(self, resource: str) -> NDArray[np.float64]:
        self.reads_usage = True
        return self._copy(self._cluster.resources.requested(resource))

    def _note(self, source: Source, key: str) -> None:
        if not isinstance(key, str):
            raise TypeError(f"the key of a {source} is a string, not {key!r}")
        if source == "annotation" and key not in self._annotations:
            raise LookupError(f"node_annotations() does not list {key!r}")
        self.keys.add(key)

    def _text(self, source: Source, key: str, version: int) -> NDArray[Any]:
        self._note(source, key)
        of = self._cluster.metadata.of
        return self._each((source, key), lambda row: of(row, source).get(key, ""), _TEXT, version)

    def _each(self, what: Hashable, read: Callable[[int], object], dtype: DTypeLike, version: int = 0) -> NDArray[Any]:
        """An array of `read(row)` for each node, cached under `what` until a node or `version` changes."""
        kept: dict[int, NDArray[Any]] = self._cluster.table.remember(("array", what), dict)
        if version not in kept:
            kept.clear()
            kept[version] = _read_only(np.array([read(row) for row in self.rows.tolist()], dtype))
        return kept[version]

    def _copy(self, column: Reals) -> NDArray[np.float64]:
        return _read_only(np.frombuffer(column)[self.rows])


def _read_only(values: NDArray[Any]) -> NDArray[Any]:
    values.flags.writeable = False
    return values


def _call(point: str, method: _Method, shape: Shape, nodes: _Nodes) -> tuple[NDArray[Any], str]:
    """Returns the policy's value for each node and no error, or no values and what went wrong."""
    if not nodes:
        return np.empty(0), ""
    pod = PodView(shape.namespace, MappingProxyType(shape.labels), MappingProxyType(shape.requests), shape.priority)
    try:
        # A policy will often divide by a resource that some node has none of, so numpy must not warn.
        with np.errstate(all="ignore"):
            values = np.asarray(method(pod, nodes))
    except (Exception, SystemExit) as error:
        return np.empty(0), f"{type(error).__name__}: {error}"[:_MAX_ERROR]
    kinds, expected = ("b", "booleans") if point == "nodeFilter" else ("biuf", "numbers")
    if values.shape == (len(nodes),) and values.dtype.kind in kinds:
        return values, ""
    got = f"{values.dtype} of shape {values.shape}"
    return np.empty(0), f"expected {len(nodes)} {expected}, one for each node, but got {got}"
