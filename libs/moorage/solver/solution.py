"""What the solver can make of one request."""

from typing import NamedTuple

from moorage.events.work import Plan
from moorage.state.occupancy import Occupant


class Solution(NamedTuple):
    """Room for a workload. Fields that a Proposal also has mean the same there."""

    nodes: tuple[str, ...]
    # What the scorer assumes on the nodes until the log answers the proposal.
    occupants: dict[str, Occupant]
    plan: Plan | None = None
    victims: tuple[str, ...] | None = None
    message: str = ""
    order: tuple[int, ...] = ()
    spares: tuple[str, ...] = ()

    @property
    def evicted(self) -> tuple[str, ...]:
        """The ids of all the workloads and pods that must leave first."""
        return *(self.plan.victims if self.plan else ()), *(self.victims or ())
