"""The extension points of placement. A policy sees one pod and all nodes at once, as numpy arrays.

It must answer alike whenever it is shown the same, since answers are kept until something that it read changes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray


class PodView(NamedTuple):
    """A pod, or any of its twins, so it has no name."""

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
        """Strings, empty where it is missing."""

    def has_label(self, key: str) -> NDArray[np.bool_]: ...

    def label_number(self, key: str) -> NDArray[np.float64]:
        """NaN where it is missing, or is not a finite number."""

    def annotation(self, key: str) -> NDArray[Any]:
        """As `label`. The policy must list `key` in its `node_annotations`."""

    def annotation_number(self, key: str) -> NDArray[np.float64]: ...

    def allocatable(self, resource: str) -> NDArray[np.float64]:
        """In the units of a pod's `requests`. The resource may be `pods`."""

    def requested(self, resource: str) -> NDArray[np.float64]:
        """By the pods that are on each node, or have been promised room there."""


@runtime_checkable
class NodeFilter(Protocol):
    def filter_nodes(self, pod: PodView, nodes: NodesView) -> ArrayLike:
        """True for each node that the pod may go on, if the other filters agree."""


@runtime_checkable
class NodeScore(Protocol):
    def score_nodes(self, pod: PodView, nodes: NodesView) -> ArrayLike:
        """A number for each node. Of those that fit, the highest gets 100 points and the lowest 1; NaN gets none."""


@runtime_checkable
class ReadsAnnotations(Protocol):
    def node_annotations(self) -> Iterable[str]:
        """The keys that it reads. Annotations may be large, so no others are kept."""
