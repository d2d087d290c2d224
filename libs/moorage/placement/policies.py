"""A node policy as a filter or a score of one pod. It is asked again only when what it may have read has changed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from moorage.events.shape import Shape
from moorage.placement.kernel import kernel
from moorage.placement.profile import NodePolicy
from moorage.placement.reasons import Reason
from moorage.placement.snapshot import Cluster

if TYPE_CHECKING:
    from moorage.placement.arrays import Answer


class PolicyPlugin:
    """It lasts as long as its program, so no node changes meanwhile."""

    def __init__(self, cluster: Cluster, named: NodePolicy, shape: Shape, point: Literal["filter", "score"]) -> None:
        self.name = named.name
        # All that it has read for this pod, at any time.
        self.keys: set[str] = set()
        self.reads_usage = False
        self._cluster = cluster
        self._named = named
        self._shape = shape
        self._point = point
        self._last: tuple[tuple[int, int], Answer] | None = None

    @property
    def error(self) -> str:
        return self._last[1].error if self._last else ""

    def filter(self) -> kernel.Filter:
        answer = self._answer()
        if answer.error:
            text = f"node(s) were refused because the filter {self.name} failed ({answer.error})"
        else:
            text = f"node(s) didn't satisfy plugin(s) [{self.name}]"
        return kernel.Marked(Reason(text, hopeless=not answer.reads_usage), answer.column)

    def score(self) -> kernel.Score:
        return kernel.Ranking(self._answer().column)

    def _answer(self) -> Answer:
        from moorage.placement import arrays

        if self._last is None or self._last[0] != self._inputs():
            ask = arrays.ask_filter if self._point == "filter" else arrays.ask_score
            answer = ask(self._cluster, self._named, self._shape)
            self.keys |= answer.keys
            self.reads_usage |= answer.reads_usage
            self._last = self._inputs(), answer
        return self._last[1]

    def _inputs(self) -> tuple[int, int]:
        cluster = self._cluster
        return cluster.metadata.version if self._named.annotations else 0, cluster.moves if self.reads_usage else 0
