"""Work that holds quota or room, whether it does so now or only in a playout."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from moorage.events.shape import Shape
from moorage.quota.cohort_tree import Charged
from moorage.rules.resource_quotas import Use
from moorage.state.occupancy import Occupant
from moorage.state.pending_workload import PendingWorkload

# Work is taken to end at the first of these parts of its limit that it has not outlived. They are steps, and not a
# curve, so that an estimate stands still as the clock moves.
_LIKELY_PARTS = (1 / 3, 1 / 2, 3 / 4)


def likely_for(latest: float, now: float) -> float:
    """For work that is too far back to play out. Nearly all that it waits for has yet to start."""
    return now + _LIKELY_PARTS[0] * (latest - now)


class Load(NamedTuple):
    """Some pods of one shape on one node."""

    row: int
    shape: Shape
    pods: int


@dataclass(slots=True, eq=False)
class Run:
    id: str
    start: float
    # By when its limit makes it leave.
    leaves: float
    loads: list[Load]
    # Empty until the solver needs to see it, if it was placed without the solver.
    occupants: dict[str, Occupant] = field(default_factory=dict)
    # None for a pod in no queue.
    charged: Charged | None = None
    # What it takes of its namespace's ResourceQuotas.
    use: Use = field(default_factory=dict)
    # Set if it started in a playout.
    workload: PendingWorkload | None = None
    # True for a DaemonSet's pod and the like, which not even a reservation waits for.
    stays: bool = False

    def likely_end(self, now: float) -> float:
        if self.leaves == inf:
            return inf
        steps = (self.start + part * (self.leaves - self.start) for part in _LIKELY_PARTS)
        return next((step for step in steps if step > now), self.leaves)
