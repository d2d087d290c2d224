"""Lets a pod that is waiting for its victims to leave its nominated node take room that turns up elsewhere."""

from moorage.binder.lifecycle.requeue import try_again
from moorage.binder.timers import Timers
from moorage.binder.transaction import Transaction
from moorage.config.settings import Settings
from moorage.events.decisions import Placement
from moorage.placement.placer import Placer
from moorage.state.fold import State

_SECONDS_BETWEEN_LOOKS = 1.0


def victims_left(state: State, placement: Placement) -> list[str]:
    return [uid for uid in placement.waits_for if uid in state.node_occupants.members(placement.node)]


class NominatedPods:
    def __init__(self, state: State, settings: Settings, placer: Placer, txn: Transaction) -> None:
        self._txn = txn
        self._state = state
        self._settings = settings
        self._placer = placer
        self._placements = state.placements.follow()
        self._nodes = state.nodes.follow()
        self._occupants = state.occupants.follow()
        self._waiting: dict[str, Placement] = {}
        self.timers = Timers()

    def advance(self, now: float) -> None:
        state = self._state
        for uid in self._placements.take():
            placement = state.placements.get(uid)
            if placement and placement.waits_for and not placement.withdrawn_at:
                self._waiting[uid] = placement
            else:
                self._waiting.pop(uid, None)
        nodes, occupants = self._nodes.take(), self._occupants.take()
        if not self._waiting:
            self.timers.cancel("look")
            return
        due = self.timers.take_due(now)
        if nodes or any(uid not in state.occupants for uid in occupants):
            self.timers.bring_forward("look", now + _SECONDS_BETWEEN_LOOKS)
        if due and (movable := [uid for uid, placement in self._waiting.items() if self._fits_elsewhere(placement)]):
            # Only one moves, since they would all want the same room. When it leaves its node, the next look is due.
            first = max(movable, key=lambda uid: state.pods[uid].shape.priority)
            try_again(self._txn, self._settings, first, now, failed=False)

    def _fits_elsewhere(self, placement: Placement) -> bool:
        state, uid = self._state, placement.id
        pod = state.pods.get(uid)
        # No Binding is sent while victims are left, so the placement can be dropped without withdrawing one.
        if pod is None or pod.node or self._placer.unsupported(pod.shape) or not victims_left(state, placement):
            return False
        with self._placer.cluster.without([uid]):
            return bool(self._placer.best_nodes(pod.shape))
