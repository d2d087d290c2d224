"""Who waits."""

from typing import NamedTuple

from moorage.events.decisions import Attempt
from moorage.events.facts import Pod
from moorage.events.shape import Shape


class Rank(NamedTuple):
    """Lower goes first: by priority, then age. Every service sorts alike, so none waits on another in a circle."""

    negated_priority: int
    created: float
    arrival: int
    id: str


class Workload(NamedTuple):
    """One that Moorage has yet to start."""

    id: str
    shape: Shape
    rank: Rank
    owner: str
    attempt: int
    not_before: float
    # The offset from which it has been waiting in this shape.
    since: int


def is_waiting(pod: Pod) -> bool:
    return bool(pod.shape.profile) and not (pod.node or pod.held or pod.finished or pod.shape.terminating)


def workload_of(pod: Pod, attempt: Attempt | None, since: int) -> Workload:
    rank = Rank(-pod.shape.priority, pod.created, pod.arrival, pod.id)
    number, not_before = (attempt.number, attempt.not_before) if attempt else (0, 0.0)
    return Workload(pod.id, pod.shape, rank, pod.controller or pod.id, number, not_before, since)
