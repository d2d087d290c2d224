"""Drops decisions that have served their purpose, and adopts admissions that the log has lost."""

from collections.abc import Iterator

from moorage.events.decisions import Admission, Attempt, Eviction, Placement, Refusal
from moorage.events.facts import Pod
from moorage.events.records import Record, delete, put
from moorage.state.fold import State
from moorage.state.table import take_all


def is_over(pod: Pod | None) -> bool:
    """It holds nothing and never will. The API server does not bind a pod that is being deleted."""
    return pod is None or pod.finished or (pod.shape.terminating and not pod.node)


class Upkeep:
    def __init__(self, state: State) -> None:
        self._state = state
        tables = state.pods, state.placements, state.admissions, state.attempts, state.evictions
        self._by_pod = [table.follow() for table in tables]
        self._by_shape = state.refusals.follow(), state.waiting_shapes.follow()

    def records(self) -> list[Record]:
        state = self._state
        records: list[Record] = []
        for uid in take_all(self._by_pod):
            records += self._settle(uid)
        for digest in take_all(self._by_shape):
            if digest in state.refusals and digest not in state.waiting_shapes:
                records.append(delete(Refusal, digest))
        return records

    def _settle(self, uid: str) -> Iterator[Record]:
        state = self._state
        pod, admission = state.pods.get(uid), state.admissions.get(uid)
        over, bound, placed = is_over(pod), bool(pod and pod.node), uid in state.placements
        # A stamp can be edited, so it overrules the log only where the log missed the binding.
        if pod and pod.stamp and not over and pod.stamp != admission and (placed or not admission):
            yield put(pod.stamp)
        elif admission and (over or not (bound or placed)):
            yield delete(Admission, uid)
        if placed and (over or bound):
            yield delete(Placement, uid)
        if uid in state.attempts and (over or bound):
            yield delete(Attempt, uid)
        eviction, seat = state.evictions.get(uid), state.seats.get(uid)
        if eviction and not (seat and seat.node == eviction.node):
            yield delete(Eviction, uid)
