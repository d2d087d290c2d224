"""A service's own work, kept until `state` answers it."""

from typing import Generic, TypeVar

from moorage.events.work import Work
from moorage.state.fold import State
from moorage.state.table import Index
from moorage.state.workloads import Workload

W = TypeVar("W", bound=Work)


class Unanswered(Generic[W]):
    def __init__(self, state: State) -> None:
        self._state = state
        self._waiting = state.waiting.follow()
        self._refusals = state.refusals.follow()
        # By uid, oldest first.
        self.items: dict[str, tuple[Workload, W]] = {}
        self.twins = Index[str, None]()

    def add(self, work: W) -> Workload | None:
        """Replaces other work for the same workload. Work that is already answered is dropped."""
        workload = self._state.unanswered(work)
        if workload:
            if workload.id in self.items:
                self.remove(workload.id)
            self.items[workload.id] = workload, work
            self.twins.add(workload.digest, workload.id, None)
        return workload

    def remove(self, uid: str) -> None:
        if item := self.items.pop(uid, None):
            self.twins.discard(item[0].digest, uid)

    def take_answered(self) -> list[tuple[Workload, W]]:
        suspects, digests = self._waiting.take(), self._refusals.take()
        if not self.items:
            return []
        for digest in digests:
            suspects.update(self.twins.members(digest))
        answered = []
        for item in filter(None, map(self.items.get, suspects)):
            if (workload := self._state.unanswered(item[1])) is None:
                answered.append(item)
            elif workload.digest != item[0].digest:
                self.twins.discard(item[0].digest, workload.id)
                self.twins.add(workload.digest, workload.id, None)
                self.items[workload.id] = workload, item[1]
        for workload, _ in answered:
            self.remove(workload.id)
        return answered

    def in_order(self) -> list[tuple[Workload, W]]:
        return sorted(self.items.values(), key=lambda item: item[0].rank)
