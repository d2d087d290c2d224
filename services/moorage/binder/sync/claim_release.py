"""Takes back what was written to a resource claim for a pod that is not going to be bound with it.

The claim controller frees a claim only when its pods have ended or gone. A pod that is still waiting would keep its
devices for ever, and be tied to their node.
"""

from collections.abc import Iterator
from typing import NamedTuple

from moorage.binder.lifecycle.claim_users import ClaimUsers, consumers_of
from moorage.binder.sync.messages import mark_unscheduled
from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.reconciler import Reconciler
from moorage.binder.timers import Timers
from moorage.binder.transaction import Transaction
from moorage.events.decisions import Placement
from moorage.events.devices import EXTENDED, ResourceClaim
from moorage.events.facts import Pod
from moorage.events.writes import DeleteObject, MarkPod, PatchClaim, ReserveClaim, SetClaimStatus, Write, Written
from moorage.model.devices import DELETE_PROTECTION, ResourceClaimStatus
from moorage.model.meta import qualified
from moorage.placement.reasons import CANNOT_ALLOCATE, NOT_AVAILABLE
from moorage.state.fold import State
from moorage.state.table import Feed, Index, take_all

# After a loss of log, a pod has this long to be placed on the devices that are reserved for it.
_STRAY_SECONDS = 10.0
# A mark changes a pod only if the last one was made in another second.
_MARK_AGAIN_SECONDS = 1.5


class _Stray(NamedTuple):
    """A reservation for a pod that has no placement, as it was when it was first noticed."""

    # When it is taken back.
    due: float
    # The last resourceVersion of the pod that a Binding can have carried.
    version: str


class ClaimRelease(Reconciler):
    """Its ids are those of resource claims."""

    def __init__(self, state: State, users: ClaimUsers, outbox: Outbox, txn: Transaction) -> None:
        super().__init__(outbox, "evictions")
        self._state = state
        self._users = users
        self._txn = txn
        self._claims = state.resource_claims.follow()
        # Pods, placements and refusals are followed only once there is a resource claim.
        self._feeds: tuple[tuple[Feed, Feed], Feed] | None = None
        # By a claim's id, its consumers that are not known to be bound. Then those claims by consumer.
        self._unbound: dict[str, list[str]] = {}
        self._reserved_for = Index[str, None]()
        self._strays: dict[str, dict[str, _Stray]] = {}
        # The claims that are allocated and that no pod uses. The value says whether one keeps a pod off the nodes.
        self._idle: dict[str, bool] = {}
        self._now = 0.0
        self.timers = Timers()

    def advance(self, now: float) -> None:
        state, self._now = self._state, now
        if self._feeds is None and not state.resource_claims:
            return
        self._feeds = self._feeds or ((state.pods.follow(), state.placements.follow()), state.refusals.follow())
        ids = self._claims.take() | self.timers.take_due(now)
        for uid in take_all(self._feeds[0]):
            ids |= self._reserved_for.members(uid) | {claim.id: None for claim in self._users.claims_of(uid)}
        for id in ids:
            self._note(id, state.resource_claims.get(id))
        refusals = self._feeds[1].take()
        for id in (id for key in refusals for id in self._blamed_by(key) if id in self._idle) if self._idle else ():
            self._idle[id], ids[id] = True, None
        self.enqueue(ids)
        super().advance(now)

    def _note(self, id: str, claim: ResourceClaim | None) -> None:
        state, known = self._state, self._strays.pop(id, {})
        for uid in self._unbound.pop(id, ()):
            self._reserved_for.discard(uid, id)
        consumers = consumers_of(claim) if claim else {}
        # A claim for extended resources suits only one node, and no placement takes it over.
        patience = 0.0 if claim and claim.made_for == EXTENDED else _STRAY_SECONDS
        for uid in (uid for uid in consumers if not ((pod := state.pods.get(uid)) and pod.node)):
            self._unbound.setdefault(id, []).append(uid)
            self._reserved_for.add(uid, id, None)
            if claim and (pod := self._own_pod(claim, uid)) and uid not in state.placements:
                self._strays.setdefault(id, {})[uid] = known.get(uid) or _Stray(self._now + patience, pod.version)
        strays = self._strays.get(id, {})
        if claim and claim.devices is not None and len(strays) == len(consumers) and not self._users.is_wanted(claim):
            self._idle.setdefault(id, False)
        else:
            self._idle.pop(id, None)
        if later := [each.due for each in strays.values() if each.due > self._now]:
            self.timers.set(id, min(later))

    def _own_pod(self, claim: ResourceClaim, uid: str) -> Pod | None:
        pod = self._state.pods.get(uid)
        return pod if pod and pod.shape.profile and pod.shape.namespace == claim.object.namespace else None

    def _blamed_by(self, class_key: str) -> Iterator[str]:
        """The ids of the resource claims that a refused class names, if it was refused for its claims."""
        state, refusal = self._state, self._state.refusals.get(class_key)
        if (
            not refusal
            or refusal.cleared
            or not any(e.text in refusal.message for e in (NOT_AVAILABLE, CANNOT_ALLOCATE))
        ):
            return
        first = next(iter(state.classes.members(class_key).values()), None)
        for pod_set in first.pod_sets if first else ():
            for shape in [state.pods[uid].shape for uid in pod_set.pods] or [pod_set.shape]:
                yield from (qualified(shape.namespace, use.claim) for use in shape.resource_claims if use.claim)

    def _wanted(self, id: str) -> Write | None:
        if (claim := self._state.resource_claims.get(id)) is None:
            return None
        if claim.devices is not None and (write := self._without_strays(claim)):
            return write
        is_leftover = claim.made_for == EXTENDED and self._is_leftover(claim)
        if self._users.is_open(claim) and (is_leftover or self._users.placements_for(claim)):
            finalizers = tuple(each for each in claim.finalizers if each != DELETE_PROTECTION)
            return PatchClaim(claim.object, claim.version, finalizers)
        return DeleteObject(claim.object, claim.version) if is_leftover and not claim.terminating else None

    def _is_leftover(self, claim: ResourceClaim) -> bool:
        """For a claim for extended resources. The claim controller of Kubernetes 1.34 misses that its pod has ended."""
        if (pod := self._own_pod(claim, claim.owner)) is None:
            return False
        return pod.finished or not (pod.node or claim.reserved_for or self._users.is_wanted(claim))

    def _without_strays(self, claim: ResourceClaim) -> Write | None:
        """A reservation is removed only once its pod has changed, since no Binding of the pod can land after that."""
        is_blamed, strays, leaving = self._idle.get(claim.id, False), self._strays.get(claim.id, {}), []
        for pod in filter(None, (self._own_pod(claim, uid) for uid in self._unbound.get(claim.id, ()))):
            placement, stray = self._txn.get(Placement, pod.id), strays.get(pod.id)
            if pod.node or pod.finished:
                continue
            if placement and placement.withdrawn_at not in ("", pod.version):
                leaving.append(pod.id)
            elif stray and not placement and (is_blamed or self._now >= stray.due):
                if pod.version == stray.version:
                    return _touch(pod)
                leaving.append(pod.id)
        # An allocation without the finalizer was made by hand, and is kept unless it is in the way.
        may_deallocate = is_blamed or (leaving and DELETE_PROTECTION in claim.finalizers)
        if may_deallocate and len(leaving) == len(claim.reserved_for):
            return SetClaimStatus(claim.object, claim.version, ResourceClaimStatus())
        return ReserveClaim(claim.object, claim.version, removed=tuple(leaving)) if leaving else None

    def _written(self, id: str, written: Written, now: float) -> None:
        if written.ok and isinstance(written.write, MarkPod):
            self.retries.set(id, now + _MARK_AGAIN_SECONDS)


def _touch(pod: Pod) -> MarkPod:
    """Changes nothing but the time in the pod's condition, if it has one."""
    if told := pod.scheduled:
        return mark_unscheduled(pod, told.reason, told.message, 0.0)
    return mark_unscheduled(pod, "SchedulerError", "its devices were allocated, but it was not bound", 0.0)
