"""Volumes and devices are both things that a pod takes beside its node. This is what they have in common.

Each is chosen for a node by `Placer.occupant`, and the choice is kept in the Occupant, and on the log in a placement or
a slot. It is reserved for as long as the occupant counts. The binder then writes it to Kubernetes before it binds.
"""

from typing import Protocol

from moorage.events.shape import Shape
from moorage.placement.index.attachments import Attachments
from moorage.placement.index.volume_supply import VolumeSupply
from moorage.state.occupancy import Occupant


class Supply(Protocol):
    def sync(self) -> None:
        """Applies what has changed in State."""

    def reserve(self, id: str, occupant: Occupant) -> None:
        """Counts what the occupant holds, if anything."""

    def release(self, id: str, occupant: Occupant) -> None: ...


class Volumes:
    def __init__(self, attachments: Attachments, unbound: VolumeSupply) -> None:
        self._attachments = attachments
        self._unbound = unbound

    def sync(self) -> None:
        self._attachments.sync()
        self._unbound.sync()

    def reserve(self, id: str, occupant: Occupant) -> None:
        if has_volumes(occupant.shape):
            self._attachments.set_pod(id, occupant.node, occupant.shape)
            self._unbound.count(id, occupant, 1)

    def release(self, id: str, occupant: Occupant) -> None:
        if has_volumes(occupant.shape):
            self._attachments.set_pod(id, occupant.node, None)
            self._unbound.count(id, occupant, -1)


def has_volumes(shape: Shape) -> bool:
    return bool(shape.volume_claims or shape.disks)
