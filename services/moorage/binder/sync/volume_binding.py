"""Binds a pod's WaitForFirstConsumer volume claims, which must happen before the pod itself is bound.

A pod in no queue makes its own writes, as with kube-scheduler. Where queued pods share a volume claim, the first that
needs a write makes it, and the others wait. Each checks that it can reach the volume once the claim is bound.
"""

from moorage.binder.sync.messages import mark_unscheduled
from moorage.binder.sync.prebind import Wait, Withdraw
from moorage.events.decisions import Placement, VolumeChoice
from moorage.events.facts import Pod
from moorage.events.storage import Claim
from moorage.events.writes import MarkPod, ReserveVolume, SelectNode, Write
from moorage.placement.placer import Placer
from moorage.placement.plugins.volume_binding import node_to_select

# The reason of its PodScheduled condition meanwhile. It is not Unschedulable, which would call for a new node.
WAITING_FOR_VOLUMES = "WaitingForVolumes"


class VolumeBinding:
    def __init__(self, placer: Placer, placement: Placement, writers: dict[str, str]) -> None:
        """All pods share `writers`, which has the uid of the queued pod that makes the write for each volume claim."""
        self._placer = placer
        self._state = placer.cluster.state
        self._writers = writers
        self._placement = placement
        # By volume claim, a version after which the claim is known to have had the selected-node annotation.
        self._selected_after: dict[str, str] = {}

    @property
    def _queued(self) -> bool:
        return self._placement.id in self._state.workload_ids

    def time_limit(self, pod: Pod) -> tuple[int, str]:
        # Even a timeout of 0 gives the first write a second to be answered.
        return max(self._placer.profile(pod.shape).bind_timeout_seconds, 1), "its volumes were not bound"

    def prebind(self, pod: Pod) -> Wait | None:
        if not (keys := self._unbound()):
            return None
        write = self._next_write() or self._nomination(pod)
        return Wait([*keys, *(f"occupant/{uid}" for uid in self._other_writers())], write)

    def release(self) -> None:
        """As with kube-scheduler, a volume claim keeps the volume or the node that it has been given."""

    def landed(self, write: Write) -> None:
        if isinstance(write, SelectNode):
            self._selected_after[f"{write.claim.namespace}/{write.claim.name}"] = write.version

    def end(self) -> None:
        for choice in self._placement.volumes:
            if self._writers.get(choice.claim) == self._placement.id:
                del self._writers[choice.claim]

    def _unbound(self) -> list[str]:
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

    def _other_writers(self) -> list[str]:
        """The uids of the pods that write on this pod's behalf. It takes over from one that loses its placement."""
        uids = (self._writers.get(choice.claim) for choice in self._placement.volumes)
        return [uid for uid in uids if uid and uid != self._placement.id]

    def _next_write(self) -> SelectNode | ReserveVolume | None:
        for choice in self._placement.volumes:
            claim = self._claim(choice)
            if not claim.volume and (write := self._reserve(claim, choice) if choice.volume else self._select(claim)):
                return write
        return None

    def _nomination(self, pod: Pod) -> MarkPod | None:
        """Names the pod's node in its status while it waits, so that an autoscaler does not remove that node."""
        node = self._placement.node
        if pod.nominated_node == node:
            return None
        return mark_unscheduled(
            pod, WAITING_FOR_VOLUMES, f"waiting for its volumes on {node}", self._placement.at, node
        )

    def _claim(self, choice: VolumeChoice) -> Claim:
        claim = self._state.volume_claims.get(choice.claim)
        if claim is None or claim.terminating:
            raise Withdraw(f'persistentvolumeclaim "{choice.claim}" has been deleted')
        return claim

    def _reserve(self, claim: Claim, choice: VolumeChoice) -> ReserveVolume | None:
        volume = self._state.volumes.get(choice.volume)
        if volume is None or volume.claim not in ("", claim.id):
            raise Withdraw(f'persistentvolume "{choice.volume}" is no longer available')
        if volume.claim_uid or not self._takes_write(claim):
            return None
        return ReserveVolume(volume.object, volume.version, claim.object)

    def _select(self, claim: Claim) -> SelectNode | None:
        node, shared = self._placement.node, self._queued and claim.spans_nodes
        if claim.selected_node == node or (claim.selected_node and shared):
            self._selected_after[claim.id] = ""
            return None
        # A provisioner that gives up removes the selected-node annotation again.
        if claim.selected_node or self._selected_after.get(claim.id, claim.version) != claim.version:
            raise Withdraw(f'provisioning failed for persistentvolumeclaim "{claim.id}" on node {node}')
        if not self._takes_write(claim):
            return None
        selected = node_to_select(self._placer.cluster, claim, node) if shared else node
        return SelectNode(claim.object, claim.version, selected)

    def _takes_write(self, claim: Claim) -> bool:
        """Makes this pod the volume claim's writer if it has none, and returns whether this pod is to write."""
        uid = self._placement.id
        return not self._queued or self._writers.setdefault(claim.id, uid) == uid
