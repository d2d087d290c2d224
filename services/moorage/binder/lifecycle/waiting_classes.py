"""What the parts have in common that clear the refusals of a budget and of a ResourceQuota, a few classes at a time."""

from moorage.binder.transaction import Transaction
from moorage.events.decisions import Refusal
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload
from moorage.state.ready import ReadyQueue


class WaitingClasses:
    def __init__(self, state: State, txn: Transaction, ready: ReadyQueue) -> None:
        self._state = state
        self._txn = txn
        self._ready = ready
        self._refusals, self._pending = state.refusals.follow(), state.pending.follow()
        self._has_cleared = False

    def _clear(self, class_key: str) -> None:
        if (refusal := self._txn.get(Refusal, class_key)) and (refusal.eased or not refusal.cleared):
            self._has_cleared = True
            self._txn.clear_refusal(class_key)

    def _unanswered(self, class_key: str) -> PendingWorkload | None:
        """The workload of a cleared class that is tried next, unless none is ready or the class is refused again."""
        refusal = self._state.refusals.get(class_key)
        return self._ready.first_of(class_key) if refusal and refusal.cleared and not refusal.eased else None

    def _first_of(self, class_key: str) -> PendingWorkload | None:
        """If none of the class is ready, any member will do."""
        return self._ready.first_of(class_key) or next(iter(self._state.classes.members(class_key).values()), None)
