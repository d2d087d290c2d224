"""Finds the PodDisruptionBudgets that select a pod.

A preemptor asks this of every possible victim, whoever's it is. So only a bounded number of requirements is tested for
one pod, or a tenant with thousands of budgets could slow down all preemption.
"""

from collections.abc import Iterator

from moorage.events.facts import DisruptionBudget
from moorage.events.shape import Shape
from moorage.model.selectors import ANY_LABEL, anchors, matches
from moorage.placement.index.tallies import Label
from moorage.rules.pod_limits import MAX_REQUIREMENTS
from moorage.state.table import Index, Table


class Budgets:
    def __init__(self, table: Table[DisruptionBudget]) -> None:
        self._table = table
        self._feed = table.follow()
        self._known: dict[str, DisruptionBudget] = {}
        # By namespace, and a label that the pods which they select must have.
        self._by_label = Index[tuple[str, Label], None]()

    def sync(self) -> None:
        for id in self._feed.take():
            if old := self._known.pop(id, None):
                for label in anchors(old.selector):
                    self._by_label.discard((old.namespace, label), id)
            if new := self._table.get(id):
                self._known[id] = new
                for label in anchors(new.selector):
                    self._by_label.add((new.namespace, label), id, None)

    def selecting(self, shape: Shape) -> Iterator[DisruptionBudget]:
        """As in kube-scheduler, none selects a pod that has no labels. They come by name, so every service agrees."""
        labels = (*shape.labels.items(), ANY_LABEL) if shape.labels and self._known else ()
        left = MAX_REQUIREMENTS
        for id in sorted(id for label in labels for id in self._by_label.members((shape.namespace, label))):
            budget = self._known[id]
            if (left := left - len(budget.selector)) < 0:
                return
            if matches(budget.selector, shape.labels):
                yield budget
