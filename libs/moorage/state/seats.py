"""Which pods take up room on which nodes."""

from typing import NamedTuple

from moorage.events.decisions import Placement, VolumeChoice
from moorage.events.facts import Pod
from moorage.events.shape import Shape


class Seat(NamedTuple):
    node: str
    shape: Shape
    # What was chosen for its unbound claims, until it is bound.
    volumes: tuple[VolumeChoice, ...] = ()


def seat_of(pod: Pod | None, placement: Placement | None) -> Seat | None:
    """A pod counts from the moment it is placed, and once only."""
    if pod is None or pod.finished:
        return None
    if pod.node:
        return Seat(pod.node, pod.shape)
    return Seat(placement.node, pod.shape, placement.volumes) if placement else None
