"""Finds the volumes and the storage capacity that an unbound volume claim could use.

A pod that is placed but not bound yet has volumes chosen for it. Those are kept from other volume claims.
"""

from moorage.events.decisions import VolumeChoice
from moorage.events.storage import Capacity, Claim, Volume
from moorage.model.selectors import matches
from moorage.state.fold import State
from moorage.state.occupancy import Occupant
from moorage.state.table import Grouping, Index


class VolumeSupply:
    def __init__(self, state: State) -> None:
        self._state = state
        self._available = Grouping(state.volumes, lambda v: v.storage_class if v.available and not v.claim else None)
        self._prebound = Grouping(state.volumes, lambda volume: volume.claim or None)
        self._capacities = Grouping(state.capacities, lambda capacity: capacity.storage_class)
        # The choices made for occupants, indexed by volume claim and by volume, and within each by the pod's uid.
        self._choices = Index[str, tuple[str, VolumeChoice]]()
        self._chosen_volumes = Index[str, None]()

    def sync(self) -> None:
        for grouping in (self._available, self._prebound, self._capacities):
            grouping.sync()

    def count(self, uid: str, occupant: Occupant, sign: int) -> None:
        for choice in occupant.volumes:
            if sign > 0:
                self._choices.add(choice.claim, uid, (occupant.node, choice))
                self._chosen_volumes.add(choice.volume, uid, None)
            else:
                self._choices.discard(choice.claim, uid)
                self._chosen_volumes.discard(choice.volume, uid)

    def selected_node(self, claim: Claim) -> str:
        """The node for which the claim's volume is being provisioned, or is about to be. Empty if there is none."""
        chosen = (node for node, choice in self._choices.members(claim.id).values() if not choice.volume)
        return claim.selected_node or next(chosen, "")

    def volumes_for(self, claim: Claim) -> list[Volume]:
        """The volumes that the volume claim could bind to, smallest first.

        If a suitable volume is already chosen for the claim, or pre-bound to it, that is the only one.
        """
        chosen = (self._state.volumes.get(choice.volume) for _, choice in self._choices.members(claim.id).values())
        prebound = (volume for volume in self._prebound.members(claim.id) if volume.claim_uid in ("", claim.object.uid))
        for volume in (*chosen, *prebound):
            if volume and _suits(volume, claim):
                return [volume]
        available = (
            volume
            for volume in self._available.members(claim.storage_class)
            if volume.id not in self._chosen_volumes
            and _suits(volume, claim)
            and matches(claim.selector, volume.labels)
            and all(mode in volume.access_modes for mode in claim.access_modes)
        )
        return sorted(available, key=lambda volume: (volume.size, volume.id))

    def capacities_for(self, claim: Claim) -> list[Capacity]:
        return [capacity for capacity in self._capacities.members(claim.storage_class) if capacity.size >= claim.size]


def _suits(volume: Volume, claim: Claim) -> bool:
    wanted = claim.storage_class, claim.attributes_class, claim.block
    alike = (volume.storage_class, volume.attributes_class, volume.block) == wanted
    return alike and volume.size >= claim.size and not volume.terminating
