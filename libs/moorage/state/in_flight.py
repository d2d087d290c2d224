"""The work that a service has sent or received, which it keeps until `state` answers or outdates it."""

from typing import Generic, TypeVar

from moorage.events.work import Work
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload
from moorage.state.table import Index

W = TypeVar("W", bound=Work)


class InFlight(Generic[W]):
    def __init__(self, state: State) -> None:
        self._state = state
        self._pending = state.pending.follow()
        self._refusals = state.refusals.follow()
        # By the id of the workload, oldest first, and then those ids by class key.
        self.items: dict[str, tuple[PendingWorkload, W]] = {}
        self.classes = Index[str, None]()

    def add(self, work: W) -> PendingWorkload | None:
        """Replaces any other work for the same workload. Returns None, and keeps nothing, if it is answered already."""
        workload = self._state.unanswered(work)
        if workload:
            if workload.id in self.items:
                self.remove(workload.id)
            self.items[workload.id] = workload, work
            self.classes.add(workload.class_key, workload.id, None)
        return workload

    def remove(self, id: str) -> None:
        if item := self.items.pop(id, None):
            self.classes.discard(item[0].class_key, id)

    def take_answered(self) -> list[tuple[PendingWorkload, W]]:
        changed, class_keys = self._pending.take(), self._refusals.take()
        if not self.items:
            return []
        for class_key in class_keys:
            changed.update(self.classes.members(class_key))
        answered = []
        for item in filter(None, map(self.items.get, changed)):
            if (workload := self._state.unanswered(item[1])) is None:
                answered.append(item)
            elif workload.class_key != item[0].class_key:
                self.classes.discard(item[0].class_key, workload.id)
                self.classes.add(workload.class_key, workload.id, None)
                self.items[workload.id] = workload, item[1]
        for workload, _ in answered:
            self.remove(workload.id)
        return answered

    def in_order(self) -> list[tuple[PendingWorkload, W]]:
        return sorted(self.items.values(), key=lambda item: item[0].node_order)
