"""Asks a node policy about one pod. numpy is slow to import, so only a pod that uses a policy brings this module in."""

from array import array
from collections.abc import Callable, Hashable
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from moorage.events.shape import Shape
from moorage.model.notifications import PolicyFailed, report
from moorage.placement.index.node_metadata import Source
from moorage.placement.index.node_table import Reals
from moorage.placement.points import NodeFilter, NodeScore, NodesView, PodView
from moorage.placement.profile import NodePolicy
from moorage.placement.snapshot import Cluster

_MAX_ERROR = 300
_TEXT = np.dtypes.StringDType()


class Answer(NamedTuple):
    # For the kernel: a mask of the refused rows, or the rows' scores. After an error all are refused, or NaN.
    column: "array[Any]"
    error: str
    # The labels and annotations that the policy read, and whether it looked at what pods have requested.
    keys: set[str]
    reads_usage: bool


class _Nodes:
    """Hands out copies, so that no policy can touch the columns that decide what fits."""

    def __init__(self, cluster: Cluster, annotations: tuple[str, ...]) -> None:
        self.keys: set[str] = set()
        self.reads_usage = False
        self._cluster = cluster
        self._annotations = annotations
        table = cluster.table
        # In order of name, so that every service shows a policy the same, whatever the history of its table.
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
        return self._copy(self._cluster.resources.allocatable(resource))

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
        """Kept until a node changes, or `version` does."""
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


def ask_filter(cluster: Cluster, named: NodePolicy, shape: Shape) -> Answer:
    policy, nodes = named.policy, _Nodes(cluster, named.annotations)
    assert isinstance(policy, NodeFilter)
    allowed, error = _ask("nodeFilter", named, policy.filter_nodes, shape, nodes, "b", "booleans")
    refused = np.ones(len(cluster.table.nodes), np.intc)
    if not error:
        refused[nodes.rows] = np.logical_not(allowed)
    return Answer(array("i", refused.tobytes()), error, nodes.keys, nodes.reads_usage)


def ask_score(cluster: Cluster, named: NodePolicy, shape: Shape) -> Answer:
    policy, nodes = named.policy, _Nodes(cluster, named.annotations)
    assert isinstance(policy, NodeScore)
    numbers, error = _ask("nodeScore", named, policy.score_nodes, shape, nodes, "biuf", "numbers")
    scores = np.full(len(cluster.table.nodes), np.nan)
    if not error:
        scores[nodes.rows] = numbers
    return Answer(array("d", scores.tobytes()), error, nodes.keys, nodes.reads_usage)


def _ask(
    point: str,
    named: NodePolicy,
    method: Callable[[PodView, NodesView], ArrayLike],
    shape: Shape,
    nodes: _Nodes,
    kinds: str,
    expected: str,
) -> tuple[NDArray[Any], str]:
    """Returns one value for each node, of one of numpy's `kinds`, or else what went wrong."""
    if not nodes:
        return np.empty(0), ""
    pod = PodView(shape.namespace, MappingProxyType(shape.labels), MappingProxyType(shape.requests), shape.priority)
    try:
        # Dividing by what a node has none of is ordinary.
        with np.errstate(all="ignore"):
            values = np.asarray(method(pod, nodes))
    except (Exception, SystemExit) as error:
        problem = f"{type(error).__name__}: {error}"[:_MAX_ERROR]
    else:
        if values.shape == (len(nodes),) and values.dtype.kind in kinds:
            return values, ""
        problem = f"expected {len(nodes)} {expected}, one for each node, but got {values.dtype} of shape {values.shape}"
    report(PolicyFailed(point=point, policy=named.name, cluster_queue="", message=problem))
    return np.empty(0), problem
