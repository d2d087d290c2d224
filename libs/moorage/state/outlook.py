"""What the nodes will hold when each Backfill reservation's time comes, if all running work lasts to its limit.

At that time, the work that is still there and the reservations that have begun must fit together. On a node that comes
to a fixed amount that must stay free now: what the reservation needs there, less what will have left by then.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from moorage.events.reservations import Reservation
from moorage.state.fold import State
from moorage.state.limits import Departures
from moorage.state.occupancy import workload_of_slot
from moorage.state.pending_workload import PendingWorkload


class Outlook:
    """Call `sync` after the State has changed."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.now = 0.0
        # Those whose holders are still pending, the oldest first.
        self.reservations: list[Reservation] = []
        self._by_node: dict[str, list[Reservation]] = {}
        self._departures: Departures | None = None
        # A cache for `quota.reserved`: by reservation, what each ClusterQueue will have given back in time for it.
        self.leaving_quota: dict[str, dict[str, Counter[tuple[str, str]]]] = {}

    @property
    def departures(self) -> Departures:
        """Following the log costs time, so that starts only when some queue needs it."""
        if self._departures is None:
            self._departures = Departures(self._state)
            self._departures.sync()
        return self._departures

    def sync(self, now: float) -> bool:
        """Returns whether the time, a reservation or a departure has changed."""
        state, before = self._state, (self.now, self.reservations)
        has_moved = self._departures is not None and self._departures.sync()
        if state.reservations or self.reservations:
            waiting = (each for each in state.reservations.values() if each.id in state.pending)
            self.reservations = sorted(waiting, key=lambda each: each.seniority)
            if self.reservations != before[1]:
                self._by_node = {}
                for each in self.reservations:
                    for node in each.nodes:
                        self._by_node.setdefault(node, []).append(each)
        self.now = now
        self.leaving_quota.clear()
        return has_moved or before != (now, self.reservations)

    def overlapped(self, seconds: float) -> list[Reservation]:
        """The reservations that would be due before work had left that starts now and lasts so long."""
        return [each for each in self.reservations if each.at is None or self.now + seconds > each.at]

    def pod_outranks(self, pod: PendingWorkload, reservation: Reservation) -> bool:
        """Whether a pod in no queue could preempt the holder once that had started."""
        lowest = min(each.shape.priority for each in self._state.pending[reservation.id].pod_sets)
        return pod.shape.preempts and pod.shape.priority > lowest

    def leavers(self, reservation: Reservation) -> Iterable[str]:
        """The ids of the workloads and pods that will have left when its holder starts."""
        if reservation.at is None:
            return reservation.waits_for
        return (id for _, id in self.departures.until(reservation.at))

    def leaves_in_time(self, id: str, reservation: Reservation) -> bool:
        return id in reservation.waits_for if reservation.at is None else self.departures.of(id) <= reservation.at

    def owner_of(self, occupant: str) -> str:
        """The id by which `departures` knows an occupant."""
        return self._state.workload_ids.get(occupant) or workload_of_slot(occupant) or occupant

    def leaves_by(self, occupant: str) -> float:
        """One that is only proposed counts from now. 0 if it stands for no work, as reserved room does."""
        state, id = self._state, self.owner_of(occupant)
        if occupant in state.occupants:
            return self.departures.of(id)
        return self.now + workload.lasts if (workload := state.pending.get(id)) else 0.0

    def end_of(self, reservation: Reservation) -> float:
        return max(reservation.time, self.now) + self._state.pending[reservation.id].lasts

    def begun(self, reservation: Reservation, own: str, among: Iterable[Reservation]) -> Iterator[Reservation]:
        """Those others, apart from `own`, whose holders will be running at its time."""
        for other in among if reservation.at is not None else ():
            is_other = other.id != own and other.cluster_queue != reservation.cluster_queue
            if is_other and other.time <= reservation.time < self.end_of(other):
                yield other

    def needs(self, reservation: Reservation, own: str = "") -> dict[str, Counter[str]]:
        """For each of its nodes, what the holders that run there at its time request."""
        needs = {node: Counter[str]() for node in reservation.nodes}
        sharing = {each.id: each for node in needs for each in self._by_node.get(node, ())}
        for each in (reservation, *self.begun(reservation, own, sharing.values())):
            for slots in each.slots:
                for node in filter(needs.__contains__, slots.nodes):
                    needs[node].update(slots.shape.requests)
        return needs

    def kept(self, ids: Iterable[str], own: str = "", victims: Collection[str] = ()) -> dict[str, Counter[str]]:
        """By node, what must stay free now for these reservations.

        The room of `victims` is taken by whoever evicts them, so it is not free for a holder when they would have left.
        """
        state, kept = self._state, dict[str, Counter[str]]()
        for reservation in map(state.reservations.__getitem__, ids):
            for node, needs in self.needs(reservation, own).items():
                for id, shape in state.node_occupants.members(node).items():
                    if (owner := self.owner_of(id)) not in victims and self.leaves_in_time(owner, reservation):
                        needs -= Counter(shape.requests)
                kept[node] = kept.get(node, Counter()) | needs
        return kept
