"""What the scorer can make of one request."""

from enum import Enum
from typing import NamedTuple

from moorage.events.work import Plan
from moorage.state.occupancy import Occupant


class Solution(NamedTuple):
    """Room for a workload, with the fields of a Proposal."""

    nodes: tuple[str, ...]
    # To be assumed until the log answers.
    occupants: dict[str, Occupant]
    plan: Plan | None = None
    victims: tuple[str, ...] | None = None
    message: str = ""


class Feasibility(Enum):
    FITS = "only unanswered work is in its way"
    PREEMPTS = "it would fit with victims, or with fewer pods"
