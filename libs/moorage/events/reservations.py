"""What a Backfill queue keeps for its first blocked workload."""

from math import inf

from moorage.events.admissions import Grant, Slots
from moorage.events.records import Fact


class Reservation(Fact, frozen=True, kw_only=True, tag="reservation"):
    """Quota and nodes are kept for the pending workload `id`, its *holder*. Other work may use them until `at`.

    A preemptor's reservation is an Admission instead, since nothing else may use its room meanwhile.
    """

    cluster_queue: str
    grants: tuple[Grant, ...]
    # One for each grant. They have no nodes if an autoscaler is to provide those.
    slots: tuple[Slots, ...]
    # As in an Admission.
    order: tuple[int, ...] = ()
    # When the limits of running work make that room. None if it waits for work that has no limit.
    at: float | None
    # When the holder first had a reservation. If two are in each other's way, the older goes first.
    since: float
    # If it has no time, the workloads and pods on its nodes that it counts on to end.
    waits_for: tuple[str, ...] = ()
    # If it has no time, when it gives its room up for a while.
    gives_way_at: float | None = None
    # Whether the holder will then be beyond its queue's nominal quota.
    borrows: bool = False

    @property
    def time(self) -> float:
        return inf if self.at is None else self.at

    @property
    def seniority(self) -> tuple[float, str]:
        return self.since, self.id

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(node for slots in self.slots for node in slots.nodes))
