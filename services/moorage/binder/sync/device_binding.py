"""Allocates a pod's resource claims and reserves them for it, which must happen before the pod itself is bound.

Each write carries the claim's resourceVersion, and the next is sent only once the log shows its effect. The API server
lets two claims hold one device, but all changes of claims are watched in one order. So by the time that the log shows a
pod's allocation it also shows every earlier one, and a pod is never bound to a device that was taken first.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from moorage.binder.lifecycle.claim_users import ClaimUsers, claim_id, consumers_of
from moorage.binder.sync.claim_manifests import allocation, extended_claim, split_among_containers
from moorage.binder.sync.prebind import Wait, Withdraw
from moorage.events.decisions import Placement
from moorage.events.devices import EXTENDED, ClaimChoice, DeviceChoice, Option, ResourceClaim
from moorage.events.facts import Pod
from moorage.events.writes import NameClaim, PatchClaim, ReserveClaim, SetClaimStatus, Write
from moorage.model.devices import DELETE_PROTECTION, MAX_CONSUMERS, Consumer, ResourceClaimStatus
from moorage.model.meta import qualified
from moorage.model.names import GROUP
from moorage.model.pods import ExtendedClaimStatus
from moorage.placement.snapshot import Cluster

# On a claim whose reservation a binder has found and not made: the version that the claim had then.
TAKEN_OVER = f"{GROUP}/taken-over"
# The claim controller is given long to free a victim's devices, since a pod that gave up would evict another victim.
_TIME_LIMIT = 600


@dataclass(slots=True)
class ClaimWriters:
    """The pods that are being bound with one resource claim. One writes for all, so that they do not conflict."""

    # By uid, those that are ready to be reserved.
    pods: dict[str, Consumer] = field(default_factory=dict)
    # Those for which a write has been seen to land. No release that was sent before that can land any more.
    confirmed: set[str] = field(default_factory=set)

    def is_done(self, uid: str, claim: ResourceClaim) -> bool:
        return uid in self.confirmed and uid in consumers_of(claim)

    def writer(self, claim: ResourceClaim) -> str:
        done = self.confirmed.intersection(consumers_of(claim))
        return next((uid for uid in self.pods if uid not in done), "")


class DeviceBinding:
    def __init__(
        self,
        cluster: Cluster,
        placement: Placement,
        users: ClaimUsers,
        writers: dict[str, ClaimWriters],
        wake: Callable[[str], None],
    ) -> None:
        """All pods share `writers`, which is by the id of a resource claim. `wake` has another pod looked at again."""
        self._wake = wake
        self._cluster = cluster
        self._state = cluster.state
        self._placement = placement
        self._users = users
        self._writers = writers
        self._joined: dict[str, None] = {}
        # The pods that the last write to a claim was for.
        self._writing_for: list[str] = []

    def time_limit(self, pod: Pod) -> tuple[int, str]:
        return _TIME_LIMIT, "its devices were not freed and allocated"

    def prebind(self, pod: Pod) -> Wait | None:
        if wait := self._verify():
            # Another pod may have to write for a claim that they share.
            self.end()
            return wait
        named = None
        for choice in self._placement.devices:
            claim, devices = self._users.claim_for(pod, choice), choice.devices
            if choice.name == EXTENDED:
                extended = split_among_containers(pod, devices)
                options, devices = self._options(extended.requests), extended.devices
                if claim is None:
                    create = extended_claim(pod, options)
                    return Wait([f"resource-claim/{qualified(pod.shape.namespace, create.object.name)}"], create)
                if [each for request in claim.wanted.requests for each in request] != options:
                    raise Withdraw(f'resourceclaim "{claim.object.name}" is left from an earlier attempt')
                named = ExtendedClaimStatus(claim.object.name, extended.mappings)
            if wait := self._prepare(pod, choice, claim, devices):
                return wait
        if pod.extended_claim != (named.resource_claim_name if named else ""):
            return Wait((), NameClaim(pod.ref, pod.version, named))
        return None

    def release(self) -> Wait | None:
        """The writes are made by `ClaimRelease`."""
        self.end()
        uid, users = self._placement.id, self._users
        held = (e for e in users.claims_of(uid) if uid in consumers_of(e) or users.is_open(e) or e.made_for == EXTENDED)
        return Wait(keys) if (keys := [f"resource-claim/{each.id}" for each in held]) else None

    def landed(self, write: Write) -> None:
        if isinstance(write, SetClaimStatus | ReserveClaim) or (isinstance(write, PatchClaim) and write.annotations):
            writers = self._writers.get(qualified(write.claim.namespace, write.claim.name), ClaimWriters())
            writers.confirmed.update(filter(writers.pods.__contains__, self._writing_for))
            for uid in list(writers.pods):
                self._wake(uid)

    def end(self) -> None:
        uid, joined, self._joined = self._placement.id, self._joined, {}
        for id in joined:
            writers, claim = self._writers[id], self._state.resource_claims.get(id)
            del writers.pods[uid]
            writers.confirmed.discard(uid)
            if not writers.pods:
                del self._writers[id]
            elif claim and (heir := writers.writer(claim)):
                self._wake(heir)

    def _verify(self) -> Wait | None:
        """The devices may have gone or been taken since the commit, and a victim's may not have been freed yet."""
        verdict = self._cluster.devices.verify(self._placement)
        if verdict.problem:
            raise Withdraw(verdict.problem)
        keys = [f"{kind}/{id}" for id in verdict.waits_for for kind in ("resource-claim", "placement")]
        return Wait(keys) if keys else None

    def _options(self, requests: dict[str, tuple[str, int]]) -> list[Option]:
        backing = self._cluster.devices.backing
        return [Option(name, backing(resource), count) for name, (resource, count) in requests.items()]

    def _prepare(
        self, pod: Pod, choice: ClaimChoice, claim: ResourceClaim | None, devices: tuple[DeviceChoice, ...]
    ) -> Wait | None:
        if claim is None:
            return Wait([f"resource-claim/{claim_id(pod, choice)}"])
        if claim.terminating:
            raise Withdraw(f'resourceclaim "{claim.object.name}" is being deleted')
        if len(claim.reserved_for) >= MAX_CONSUMERS and pod.id not in consumers_of(claim):
            raise Withdraw(f'resourceclaim "{claim.object.name}" is reserved for {MAX_CONSUMERS} others already')
        writers = self._writers.setdefault(claim.id, ClaimWriters())
        writers.pods[pod.id], self._joined[claim.id] = Consumer("pods", pod.name, pod.id), None
        if writers.is_done(pod.id, claim):
            return None
        write = self._write(claim, choice, devices, writers) if writers.writer(claim) == pod.id else None
        return Wait([f"resource-claim/{claim.id}"], write)

    def _write(
        self, claim: ResourceClaim, choice: ClaimChoice, devices: tuple[DeviceChoice, ...], writers: ClaimWriters
    ) -> Write:
        ref, version, room = claim.object, claim.version, MAX_CONSUMERS - len(claim.reserved_for)
        reserved = consumers_of(claim)
        added = tuple(each for uid, each in writers.pods.items() if uid not in reserved)[:room]
        self._writing_for = [*reserved, *(each.uid for each in added)]
        if not added:
            # A release may be on its way, from a binder whose log is lost. Any change to the claim makes that fail.
            return PatchClaim(ref, version, claim.finalizers, {TAKEN_OVER: version})
        if claim.devices is not None:
            return ReserveClaim(ref, version, added)
        if DELETE_PROTECTION not in claim.finalizers:
            return PatchClaim(ref, version, (*claim.finalizers, DELETE_PROTECTION))
        nodes = self._cluster.devices.node_selector(choice, self._placement.node)
        allocated = allocation(claim, devices, nodes, self._state.device_classes)
        return SetClaimStatus(ref, version, ResourceClaimStatus(allocated, added))
