"""Ranks nodes by a measurement."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from moorage.policies import NodesView, PodView, Policy

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class NodeMetric(Policy, frozen=True):
    """Prefers nodes by the number in a label or an annotation. One that has no such number comes last."""

    label: str = ""
    annotation: str = ""
    prefer: Literal["Highest", "Lowest"] = "Highest"

    def __post_init__(self) -> None:
        if bool(self.label) == bool(self.annotation):
            raise ValueError("give either label or annotation")

    def node_annotations(self) -> list[str]:
        return [self.annotation] if self.annotation else []

    def score_nodes(self, pod: PodView, nodes: NodesView) -> ArrayLike:
        numbers = nodes.label_number(self.label) if self.label else nodes.annotation_number(self.annotation)
        return numbers if self.prefer == "Highest" else -numbers
