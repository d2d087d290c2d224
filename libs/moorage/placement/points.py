"""The extension points for node policies: NodeFilter, NodeScore, and the views that they are given.

A policy sees one pod and all nodes at once, as numpy arrays. It must give the same answer for the same input, because
an answer is cached until something that the policy read changes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray


class PodView(NamedTuple):
    """The pod to place. It has no name, because one answer serves every pod of the same shape."""

    namespace: str
    labels: Mapping[str, str]
    # CPU is in millicores, memory and storage in bytes, and anything else in units.
    requests: Mapping[str, int]
    priority: int


class NodesView(Protocol):
    """Every array is read-only, and has one entry for each node, in the same order."""

    def __len__(self) -> int: ...

    @property
    def names(self) -> NDArray[Any]: ...

    def label(self, key: str) -> NDArray[Any]:
        """Each node's value for the label, or an empty string if it has none."""

    def has_label(self, key: str) -> NDArray[np.bool_]: ...

    def label_number(self, key: str) -> NDArray[np.float64]:
        """Each node's value for the label as a number, or NaN if it is missing or is not a finite number."""

    def annotation(self, key: str) -> NDArray[Any]:
        """Like `label`, for an annotation. The policy must list `key` in its `node_annotations`."""

    def annotation_number(self, key: str) -> NDArray[np.float64]: ...

    def allocatable(self, resource: str) -> NDArray[np.float64]:
        """How much of the resource each node has, in the units of a pod's `requests`. The resource may be `pods`."""

    def requested(self, resource: str) -> NDArray[np.float64]:
        """How much each node's pods request, counting those that have room kept there but are not bound yet."""


@runtime_checkable
class NodeFilter(Protocol):
    def filter_nodes(self, pod: PodView, nodes: NodesView) -> ArrayLike:
        """True for each node that the pod may go on, if the other filters agree."""


@runtime_checkable
class NodeScore(Protocol):
    def score_nodes(self, pod: PodView, nodes: NodesView) -> ArrayLike:
        """A number for each node.

        Among the nodes that fit, the highest number gets 100 points and the lowest gets 1. NaN gets none.
        """


@runtime_checkable
class ReadsAnnotations(Protocol):
    def node_annotations(self) -> Iterable[str]:
        """The annotation keys that the policy reads. Annotations may be large, so Moorage keeps no others."""
