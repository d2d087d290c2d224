"""Clears the refusals of the workloads that a ResourceQuota stops, as room comes free in their namespace.

The simple rule would be to clear them all at every change. But thousands may wait where there is room for one. So the
stopped classes are indexed by size, and only as many are cleared, in queue order, as could start together. If one of
those is then refused for another reason, the next is cleared in its place.
"""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from moorage.binder.lifecycle.waiting_classes import WaitingClasses
from moorage.binder.transaction import Transaction
from moorage.events.decisions import Refusal
from moorage.quota.ledger import Ledger
from moorage.quota.namespaces.room import fewest
from moorage.quota.namespaces.usage import Key
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload
from moorage.state.ready import ReadyQueue
from moorage.state.table import Index
from moorage.state.waking.size_index import Entry, Size, SizeIndex


class _Group(NamedTuple):
    """Classes that are in one order, need the same limits, and may evict the same victims."""

    queue: tuple[str, str]
    keys: tuple[Key, ...]
    rank: Hashable


# Each group has one member to stand for it, and an index of the first workload of each of its classes.
_Groups = dict[_Group, tuple[PendingWorkload, SizeIndex]]


class StoppedClasses(WaitingClasses):
    def __init__(self, state: State, ledger: Ledger, txn: Transaction, ready: ReadyQueue) -> None:
        super().__init__(state, txn, ready)
        self._ledger = ledger
        self._room = room = ledger.namespaces
        self._changes = room.usage.changed_at.follow()
        # By namespace, and then by class key.
        self._groups: dict[str, _Groups] = {}
        self._entries: dict[str, tuple[_Group, Entry]] = {}
        # The class key of each workload in `_entries` or `_cleared`.
        self._class_keys: dict[str, str] = {}
        # Both are by namespace and class key. The first has the classes that were cleared here and are not answered
        # yet. The second has those that were refused for another reason, in which a ResourceQuota may have had a part.
        self._cleared = Index[str, None]()
        self._in_doubt = Index[str, None]()

    def advance(self) -> bool:
        """Returns whether it has cleared any refusal."""
        state, self._has_cleared = self._state, False
        namespaces, refused = self._changes.take(), self._refusals.take()
        for namespace in namespaces:
            for class_key in self._in_doubt.pop(namespace, ()):
                self._clear(class_key)
        class_keys = dict(refused)
        for id in self._pending.take():
            if id in self._class_keys:
                class_keys[self._class_keys.pop(id)] = None
            if (workload := state.pending.get(id)) and workload.pod_use:
                class_keys[workload.class_key] = None
        for class_key in class_keys:
            self._remove(class_key)
            workload, refusal = self._first_of(class_key), state.refusals.get(class_key)
            if not (workload and workload.pod_use):
                continue
            if refusal and not refusal.cleared and refusal.resource_quota:
                self._add(workload)
            elif refusal and not refusal.cleared and class_key in refused:
                self._check_other_refusal(workload, refusal)
            namespaces[workload.shape.namespace] = None
        if class_keys:
            # A class that was cleared may have gone, and so have left its room to the next.
            namespaces |= dict.fromkeys(self._cleared)
        for namespace in namespaces:
            self._clear_those_that_fit(namespace)
        return self._has_cleared

    def _check_other_refusal(self, workload: PendingWorkload, refusal: Refusal) -> None:
        namespace = workload.shape.namespace
        if self._room.usage.changed_at.get(namespace, -1) > refusal.judged_at:
            # The scorer may have seen less room in the namespace than the plans were made with.
            self._clear(refusal.id)
        elif self._room.is_in_doubt(workload):
            self._in_doubt.add(namespace, refusal.id, None)

    def _clear_those_that_fit(self, namespace: str) -> None:
        """Each queue is given the whole room, since the order between queues is the flavor assigner's to decide."""
        cleared = list(filter(None, map(self._unanswered, self._cleared.pop(namespace, ()))))
        for workload in cleared:
            self._expect(workload)
        groups = dict(self._groups.get(namespace, {}))
        for queue in dict.fromkeys(group.queue for group in groups):
            ours = {group: each for group, each in groups.items() if group.queue == queue}
            self._clear_in_order(ours, [each for each in cleared if _queue_of(each) == queue])

    def _clear_in_order(self, groups: _Groups, cleared: list[PendingWorkload]) -> None:
        """Clears each class that fits beside the cleared classes that go before it."""
        limits = [(group.keys, self._room.most(member), index) for group, (member, index) in groups.items()]
        cleared.sort(key=lambda each: each.queue_order, reverse=True)
        taken, passed = Counter[Key](), []
        while found := [
            entry for keys, most, index in limits if (entry := _first(index, tuple(most[k] - taken[k] for k in keys)))
        ]:
            workload = min(found).workload
            if cleared and cleared[-1].queue_order < workload.queue_order:
                taken.update(self._will_take(cleared.pop()))
                continue
            self._remove(workload.class_key)
            if self._room.wait(workload):
                passed.append(workload)
            else:
                self._clear(workload.class_key)
                self._expect(workload)
                taken.update(self._will_take(workload))
        for workload in passed:
            self._add(workload)

    def _will_take(self, workload: PendingWorkload) -> dict[Key, int]:
        """A workload that its queue has no quota for is about to be refused, and must not keep the next one waiting."""
        search = self._ledger.choice(workload)
        return _needed(workload) if search and search.drafts else {}

    def _expect(self, workload: PendingWorkload) -> None:
        self._cleared.add(workload.shape.namespace, workload.class_key, None)
        self._class_keys[workload.id] = workload.class_key

    def _add(self, workload: PendingWorkload) -> None:
        keys = tuple(sorted(workload.pod_use))
        group = _Group(_queue_of(workload), keys, self._room.rank(workload))
        entry = Entry(workload.queue_order, tuple(map(_needed(workload).__getitem__, keys)), workload)
        groups = self._groups.setdefault(workload.shape.namespace, {})
        (groups.get(group) or groups.setdefault(group, (workload, SizeIndex())))[1].add(entry)
        self._entries[workload.class_key] = group, entry
        self._class_keys[workload.id] = workload.class_key

    def _remove(self, class_key: str) -> None:
        if class_key not in self._entries:
            return
        group, entry = self._entries.pop(class_key)
        namespace = entry.workload.shape.namespace
        groups = self._groups[namespace]
        groups[group][1].remove(entry)
        if not groups[group][1]:
            del groups[group]
        if not groups:
            del self._groups[namespace]


def _queue_of(workload: PendingWorkload) -> tuple[str, str]:
    """Its ClusterQueue, and its LocalQueue if a policy orders those."""
    return workload.cluster_queue, workload.ordered_local_queue


def _needed(workload: PendingWorkload) -> dict[Key, int]:
    return {key: value * fewest(workload) for key, value in workload.pod_use.items()}


def _first(index: SizeIndex, most: Size) -> Entry | None:
    index.reconsider()
    return index.first(lambda size, _: all(map(int.__le__, size, most)))
