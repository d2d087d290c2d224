"""The status of PodDisruptionBudgets that came without one. A status from a dump is left as it is."""

from collections import Counter
from dataclasses import dataclass, field

from moorage.model.cluster import BudgetSpec, BudgetStatus, PodDisruptionBudget
from moorage.model.controllers import ReplicaSet, ReplicationController, StatefulSet
from moorage.model.pods import Pod
from moorage.model.selectors import flatten, matches
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.pods import active
from moorage.simulator.cluster.selector_index import SelectorIndex
from moorage.simulator.cluster.store import Key, Store, key_of

_SCALED: dict[str, type[ReplicaSet | ReplicationController | StatefulSet]] = {
    kind.__name__: kind for kind in (ReplicaSet, ReplicationController, StatefulSet)
}


@dataclass(slots=True, eq=False)
class _Covered:
    """The pods that one budget selects."""

    budget: Key
    healthy: int = 0
    # Those that are active, by the kind and name of their controller. Pods without one are left out.
    owners: Counter[tuple[str, str]] = field(default_factory=Counter)

    def count(self, pod: Pod | None, sign: int) -> None:
        if pod and active(pod):
            self.healthy += sign * bool(pod.spec.node_name)
            if owner := pod.metadata.controller:
                self.owners[owner.kind, owner.name] += sign


class Budgets:
    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._store = store
        self._agenda = agenda
        self._index: SelectorIndex[_Covered] | None = None
        store.listen(PodDisruptionBudget, self._budget_changed)

    def _budget_changed(self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> None:
        if new is None or new.status is not None:
            return
        covered, namespace = _Covered(key_of(new)), new.metadata.namespace
        self._agenda.soon(self._sync, covered)
        if (selector := flatten(new.spec.selector)) is None:
            return
        if self._index is None:
            # Not before, so that a cluster without budgets pays nothing for them.
            self._index = SelectorIndex()
            self._store.listen(Pod, self._pod_changed)
        self._index.add(namespace, selector, covered)
        for pod in self._store.all(Pod):
            if pod.metadata.namespace == namespace and matches(selector, pod.metadata.labels):
                covered.count(pod, 1)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and old.metadata.labels != new.metadata.labels:
            # Other budgets may select it now.
            self._pod_changed(old, None)
            old = None
        if self._index and (pod := new or old):
            for covered in self._index.matching(pod.metadata):
                covered.count(old, -1)
                covered.count(new, 1)
                self._agenda.soon(self._sync, covered)

    def _sync(self, covered: _Covered) -> None:
        if budget := self._store.get(PodDisruptionBudget, covered.budget):
            status = BudgetStatus(self._allowed(budget.spec, covered))
            if status != budget.status:
                self._store.update(budget, status=status)

    def _allowed(self, spec: BudgetSpec, covered: _Covered) -> int:
        if isinstance(spec.min_available, int) and spec.max_unavailable is None:
            return max(covered.healthy - spec.min_available, 0)
        expected = self._expected(covered)
        if spec.max_unavailable is not None:
            desired = max(expected - _share(spec.max_unavailable, expected), 0)
        elif spec.min_available is not None:
            desired = _share(spec.min_available, expected)
        else:
            return 0
        return max(covered.healthy - desired, 0) if expected else 0

    def _expected(self, covered: _Covered) -> int:
        """The replicas of the pods' controllers. Where the input lacks a controller, its pods stand in for it."""
        total = 0
        for (kind, name), pods in covered.owners.items():
            owner = self._store.get(_SCALED[kind], (covered.budget[0], name)) if kind in _SCALED else None
            total += owner.spec.replicas if owner else pods
        return total


def _share(value: int | str, total: int) -> int:
    """A percentage rounds up."""
    if isinstance(value, str) and value.endswith("%"):
        return -(-int(value[:-1]) * total // 100)
    return int(value)
