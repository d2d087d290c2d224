"""Binds a pod's WaitForFirstConsumer volume claims, which must happen before the pod itself is bound."""

from moorage.events.decisions import Placement, VolumeChoice
from moorage.events.storage import Claim
from moorage.events.writes import ReserveVolume, SelectNode
from moorage.state.fold import State


class Withdraw(Exception):
    """The placement cannot be carried out. The text tells the pod's owner why."""


class VolumeBinding:
    def __init__(self, state: State, placement: Placement) -> None:
        self._state = state
        self._placement = placement
        # By volume claim, a version after which the claim is known to have had the selected-node annotation.
        self._selected_after: dict[str, str] = {}

    def waits_on(self) -> list[str]:
        """The volume claims and volumes that are not bound yet, as KIND/ID. It is empty once the pod can be bound."""
        keys = []
        for choice in self._placement.volumes:
            claim = self._claim(choice)
            volume = self._state.volumes.get(claim.volume) if claim.bound else None
            node = self._state.nodes[self._placement.node]
            if volume is None:
                keys += [f"claim/{claim.id}", f"volume/{claim.volume or choice.volume}"]
            elif volume.node_affinity and not volume.node_affinity.accepts(node.id, node.labels):
                raise Withdraw(f'persistentvolume "{volume.id}" cannot be reached from node {node.id}')
        return keys

    def next_write(self) -> SelectNode | ReserveVolume | None:
        for choice in self._placement.volumes:
            claim = self._claim(choice)
            if not claim.volume and (write := self._reserve(claim, choice) if choice.volume else self._select(claim)):
                return write
        return None

    def selected(self, write: SelectNode) -> None:
        self._selected_after[f"{write.claim.namespace}/{write.claim.name}"] = write.version

    def _claim(self, choice: VolumeChoice) -> Claim:
        claim = self._state.volume_claims.get(choice.claim)
        if claim is None or claim.terminating:
            raise Withdraw(f'persistentvolumeclaim "{choice.claim}" has been deleted')
        return claim

    def _reserve(self, claim: Claim, choice: VolumeChoice) -> ReserveVolume | None:
        volume = self._state.volumes.get(choice.volume)
        if volume is None or volume.claim not in ("", claim.id):
            raise Withdraw(f'persistentvolume "{choice.volume}" is no longer available')
        return None if volume.claim_uid else ReserveVolume(volume.object, volume.version, claim.object)

    def _select(self, claim: Claim) -> SelectNode | None:
        node = self._placement.node
        if claim.selected_node == node:
            self._selected_after[claim.id] = ""
            return None
        # A provisioner that gives up removes the selected-node annotation again.
        if claim.selected_node or self._selected_after.get(claim.id, claim.version) != claim.version:
            raise Withdraw(f'provisioning failed for persistentvolumeclaim "{claim.id}" on node {node}')
        return SelectNode(claim.object, claim.version, node)
