"""Lets a preemptor that is waiting for its victims take room that turns up elsewhere."""

from moorage.binder.attempts import try_again
from moorage.events.decisions import Placement
from moorage.events.records import Record
from moorage.events.work import Plan
from moorage.placement.placer import Placer
from moorage.quota.flavors import flavored
from moorage.runtime.settings import Settings
from moorage.state.fold import State

_SECONDS_BETWEEN_LOOKS = 1.0


def victims_left(state: State, placement: Placement) -> list[str]:
    return [uid for uid in placement.waits_for if uid in state.residents.members(placement.node)]


class Preemptors:
    def __init__(self, state: State, settings: Settings, placer: Placer) -> None:
        self._state = state
        self._settings = settings
        self._placer = placer
        self._placements = state.placements.follow()
        self._nodes = state.nodes.follow()
        self._seats = state.seats.follow()
        self._waiting: dict[str, Placement] = {}
        self.wake_at: float | None = None

    def advance(self, now: float) -> list[Record]:
        state = self._state
        for uid in self._placements.take():
            placement = state.placements.get(uid)
            if placement and placement.waits_for and not placement.withdrawn_at:
                self._waiting[uid] = placement
            else:
                self._waiting.pop(uid, None)
        nodes, seats = self._nodes.take(), self._seats.take()
        if not self._waiting:
            self.wake_at = None
        elif self.wake_at is None:
            if nodes or any(uid not in state.seats for uid in seats):
                self.wake_at = now + _SECONDS_BETWEEN_LOOKS
        elif now >= self.wake_at:
            self.wake_at = None
            # One at a time, since they would all want the same room. Its leaving brings on the next look.
            if movable := [uid for uid, placement in self._waiting.items() if self._fits_elsewhere(placement)]:
                first = max(movable, key=lambda uid: state.pods[uid].shape.priority)
                return try_again(state, self._settings, first, now, failed=False)
        return []

    def _fits_elsewhere(self, placement: Placement) -> bool:
        state, uid = self._state, placement.id
        pod, admission = state.pods.get(uid), state.admissions.get(uid)
        # While victims are left no binding can have been sent, so there is none to withdraw.
        if pod is None or pod.node or self._placer.unsupported(pod.shape) or not victims_left(state, placement):
            return False
        plan = Plan(admission.cluster_queue, admission.flavors) if admission else None
        with self._placer.cluster.without([uid]):
            return bool(self._placer.offer(flavored(state, pod.shape, plan)))
