"""Finds the volumes and the storage capacity that an unbound volume claim could use.

A slot, or a pod that is placed but not bound yet, has volumes chosen for it. Those are kept from other volume claims.
A volume claim with no id stands for a template. It belongs to one pod, so nothing has been chosen for it before.
"""

from collections.abc import Iterator
from itertools import chain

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
        self.chosen_volumes = Index[str, None]()
        # Rises whenever a volume changes, and with it perhaps what `available_for` returns.
        self.version = 0
        self._volume_feed = state.volumes.follow()

    def sync(self) -> None:
        for grouping in (self._available, self._prebound, self._capacities):
            grouping.sync()
        self.version += bool(self._volume_feed.take())

    def count(self, uid: str, occupant: Occupant, sign: int) -> None:
        for choice in occupant.volumes:
            if sign > 0:
                if choice.claim:
                    self._choices.add(choice.claim, uid, (occupant.node, choice))
                self.chosen_volumes.add(choice.volume, uid, None)
            else:
                self._choices.discard(choice.claim, uid)
                self.chosen_volumes.discard(choice.volume, uid)

    def selected_node(self, claim: Claim) -> str:
        """The node for which the claim's volume is being provisioned, or is about to be. Empty if there is none."""
        # A gang may have chosen several. Every service takes the same one, in whatever order it learnt of them.
        return claim.selected_node or min(self.provisioning_nodes(claim), default="")

    def provisioning_nodes(self, claim: Claim) -> Iterator[str]:
        """The nodes of the occupants that wait for the claim's volume to be provisioned."""
        choices = self._choices.members(claim.id).values()
        return (node for node, choice in choices if not choice.volume and node in self._state.nodes)

    def kept_for(self, claim: Claim) -> Volume | None:
        """A suitable volume that is already chosen for the volume claim, or pre-bound to it. It can take no other."""
        chosen = (self._state.volumes.get(choice.volume) for _, choice in self._choices.members(claim.id).values())
        prebound = (volume for volume in self._prebound.members(claim.id) if volume.claim_uid in ("", claim.object.uid))
        for volume in chain(chosen, prebound):
            if volume and volume.claim in ("", claim.id) and _suits(volume, claim):
                return volume
        return None

    def available_for(self, claim: Claim) -> list[Volume]:
        """The volumes that the volume claim could bind to, smallest first. It must pass over `chosen_volumes`."""
        available = (
            volume
            for volume in self._available.members(claim.storage_class)
            if claim.volume in ("", volume.id)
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
