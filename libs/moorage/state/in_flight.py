"""A service's own work, kept until `state` answers it."""

from typing import Generic, TypeVar

from moorage.events.work import Work
from moorage.state.fold import State
from moorage.state.pending.workload import PendingWorkload
from moorage.state.table import Index

W = TypeVar("W", bound=Work)


class InFlight(Generic[W]):
    def __init__(self, state: State) -> None:
        self._state = state
        self._waiting = state.pending.follow()
        self._refusals = state.refusals.follow()
        # By uid, oldest first.
        self.items: dict[str, tuple[PendingWorkload, W]] = {}
        self.classes = Index[str, None]()

    def add(self, work: W) -> PendingWorkload | None:
        """Replaces other work for the same workload. Work that is already answered is dropped."""
        workload = self._state.unanswered(work)
        if workload:
            if workload.id in self.items:
                self.remove(workload.id)
            self.items[workload.id] = workload, work
            self.classes.add(workload.class_key, workload.id, None)
        return workload

    def remove(self, uid: str) -> None:
        if item := self.items.pop(uid, None):
            self.classes.discard(item[0].class_key, uid)

    def take_answered(self) -> list[tuple[PendingWorkload, W]]:
        suspects, class_keys = self._waiting.take(), self._refusals.take()
        if not self.items:
            return []
        for class_key in class_keys:
            suspects.update(self.classes.members(class_key))
        answered = []
        for item in filter(None, map(self.items.get, suspects)):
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
