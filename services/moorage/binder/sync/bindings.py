"""Binds each pod that has a placement on the log.

This works from the log alone, so a binder that takes over finishes whatever is left. A Binding carries the pod's
resourceVersion. To withdraw a Binding that may be on its way, the binder changes the pod, which makes that Binding
fail, and waits to see the pod still unbound.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from math import inf

from msgspec.structs import replace

from moorage.binder.lifecycle.claim_users import ClaimUsers
from moorage.binder.lifecycle.nominated_pods import victims_left
from moorage.binder.lifecycle.requeue import try_again
from moorage.binder.sync.device_binding import ClaimWriters, DeviceBinding
from moorage.binder.sync.flavoring import Admitted, admission_of, annotations_for, preparation
from moorage.binder.sync.messages import failed_scheduling, mark_unscheduled, scheduled
from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.prebind import PreBind, Withdraw
from moorage.binder.sync.volume_binding import WAITING_FOR_VOLUMES, VolumeBinding
from moorage.binder.timers import Timers, doubled
from moorage.binder.transaction import Transaction
from moorage.config.settings import Settings
from moorage.events.decisions import MAX_MESSAGE, Placement
from moorage.events.facts import Pod
from moorage.events.writes import Bind, MarkPod, Write, Written
from moorage.kinds.pods import is_over
from moorage.placement.placer import Placer
from moorage.quota.grants import flavored
from moorage.state.fold import State
from moorage.state.lifecycle import VICTIM_SLACK, is_reservation
from moorage.state.occupancy import workload_of_slot
from moorage.state.table import Index, take_all

# How often one write is tried if the server answers with an error that may pass.
_TRIES = 4
_LONGEST_PAUSE = 5.0


@dataclass(slots=True)
class _Progress:
    """How far the binding of one pod has come."""

    parts: list[PreBind]
    in_flight: bool = False
    last: Write | None = None
    # The last write is not sent again before this time.
    retry_at: float = 0.0
    failures: int = 0
    # Set when the binder gives up on the last write, and then the placement is withdrawn.
    error: str = ""
    # The facts that it waits on, as KIND/ID.
    awaited: Sequence[str] = ()
    waiting_since: dict[PreBind, float] = field(default_factory=dict)


class Bindings:
    def __init__(
        self, state: State, settings: Settings, placer: Placer, users: ClaimUsers, outbox: Outbox, txn: Transaction
    ) -> None:
        self._txn = txn
        self._state = state
        self._settings = settings
        self._placer = placer
        self._users = users
        self._outbox = outbox
        self._own_feeds = state.placements.follow(), state.pods.follow(), state.evictions.follow()
        self._other_feeds = {
            "occupant": state.occupants.follow(),
            "claim": state.volume_claims.follow(),
            "volume": state.volumes.follow(),
            "resource-claim": state.resource_claims.follow(),
            "placement": state.placements.follow(),
        }
        self._waiting_on = Index[str, None]()
        self._progress: dict[str, _Progress] = {}
        self._volume_writers: dict[str, str] = {}
        self._claim_writers: dict[str, ClaimWriters] = {}
        self._due: list[tuple[int, float, int, str]] = []
        self._queued: set[str] = set()
        self._now = 0.0
        self.timers = Timers()

    def advance(self, now: float) -> None:
        self._now = now
        uids = take_all(self._own_feeds) | self.timers.take_due(now)
        for kind, feed in self._other_feeds.items():
            ids = feed.take()
            for id in ids if self._waiting_on else ():
                uids |= self._waiting_on.members(f"{kind}/{id}")
        placements = self._state.placements
        for uid in uids:
            if uid in placements or uid in self._progress:
                self._look_again(uid)
        while self._due and self._outbox.has_room("bindings"):
            uid = heappop(self._due)[-1]
            self._queued.remove(uid)
            # If another part of the binder has changed the placement in this step, it is looked at after the commit.
            if (found := self._unbound(uid)) and self._txn.get(Placement, uid) is found[1]:
                self._advance(*found)

    def _unbound(self, uid: str) -> tuple[Pod, Placement] | None:
        pod, placement = self._state.pods.get(uid), self._state.placements.get(uid)
        return (pod, placement) if pod and placement and not pod.node and not is_over(pod) else None

    def _look_again(self, uid: str) -> None:
        if not (found := self._unbound(uid)):
            self._txn.still_fitting.discard(uid)
            if progress := self._progress.pop(uid, None):
                self._await(uid, progress, [], None)
                for part in progress.parts:
                    part.end()
        elif uid not in self._queued:
            pod, placement = found
            self._queued.add(uid)
            heappush(self._due, (-pod.shape.priority, placement.at, pod.arrival, uid))

    def _advance(self, pod: Pod, placement: Placement) -> None:
        state, uid = self._state, pod.id
        progress = self._progress.get(uid)
        if progress is None:
            progress = self._progress[uid] = _Progress(self._prebinds(pod, placement))
        if progress.in_flight:
            return
        if placement.withdrawn_at:
            self._withdraw(pod, placement, progress)
            return
        admitted = admission_of(state, pod) if uid in state.workload_ids else None
        try:
            self._check(pod, placement, progress, admitted)
            if not (placement.waits_for and self._waits_for_victims(pod, placement, progress)):
                if uid not in self._txn.still_fitting:
                    self._check_room(pod, placement.node, admitted)
                if not (progress.parts and self._waits_for_prebind(pod, progress)):
                    self._send(pod, progress, self._binding(pod, placement, admitted))
        except Withdraw as reason:
            self._txn.put(replace(placement, withdrawn_at=pod.version, at=self._now, message=str(reason)[:MAX_MESSAGE]))

    def _binding(self, pod: Pod, placement: Placement, admitted: Admitted | None) -> Write:
        if (admitted or pod.own_gate) and (first := preparation(self._state, pod, admitted, waits=False)):
            return first
        return Bind(
            pod.ref, pod.version, placement.node, annotations_for(self._state, pod, admitted) if admitted else {}
        )

    def _check(self, pod: Pod, placement: Placement, progress: _Progress, admitted: Admitted | None) -> None:
        state = self._state
        if reason := progress.error or self._placer.unsupported(pod.shape):
            raise Withdraw(reason)
        if placement.node not in state.nodes:
            raise Withdraw(f"node {placement.node} has gone")
        if pod.id in state.evictions:
            raise Withdraw(state.evictions[pod.id].message or f"its place on node {placement.node} went to a preemptor")
        if pod.on_hold or (pod.id in state.workload_ids and not admitted):
            raise Withdraw("it was held, or lost its admission, before it could be bound")

    def _check_room(self, pod: Pod, node: str, admitted: Admitted | None) -> None:
        """Checks the node again. It may have changed since the commit, and other schedulers do not see placements."""
        shape = flavored(pod.shape, admitted[1]) if admitted else pod.shape
        # Fast path. The node's usage already includes this pod. If a second copy would fit, the pod certainly does,
        # so we need not remove it to check.
        if self._placer.has_room(shape, node):
            return
        reserved = [id for id in self._placer.cluster.node_occupants.members(node) if self._waits_for_its_victims(id)]
        with self._placer.cluster.without([pod.id, *reserved]):
            if not self._placer.has_room(shape, node):
                raise Withdraw(f"node {node} no longer suits it")

    def _waits_for_its_victims(self, id: str) -> bool:
        """Such an occupant counts on the node on top of its victims, and must not make the node look too full."""
        if placement := self._state.placements.get(id):
            return bool(placement.waits_for and victims_left(self._state, placement))
        admission = self._state.admissions.get(workload_of_slot(id))
        return admission is not None and is_reservation(admission)

    def _waits_for_victims(self, pod: Pod, placement: Placement, progress: _Progress) -> bool:
        if not (victims := victims_left(self._state, placement)):
            return False
        state, longest = self._state, self._settings.queueing.max_victim_grace_period
        # A victim's grace period runs from its deletion, which may have come well after the placement.
        ends = (
            min(placement.at + 2 * longest, victim.leaves_by or placement.at + min(victim.grace_seconds, longest))
            for victim in map(state.pods.__getitem__, victims)
        )
        deadline = max(placement.at, *ends) + VICTIM_SLACK
        if self._now >= deadline or any(uid in state.overdue for uid in victims):
            raise Withdraw(f"the pods that it preempted have not left node {placement.node}")
        self._await(pod.id, progress, [f"occupant/{uid}" for uid in victims], deadline)
        return True

    def _prebinds(self, pod: Pod, placement: Placement) -> list[PreBind]:
        """Volumes come first, as with kube-scheduler. They may take minutes, and cannot be taken back."""
        parts: list[PreBind] = []
        if placement.volumes:
            parts.append(VolumeBinding(self._placer, placement, self._volume_writers))
        if placement.devices or pod.extended_claim:
            cluster = self._placer.cluster
            parts.append(DeviceBinding(cluster, placement, self._users, self._claim_writers, self._look_again))
        return parts

    def _waits_for_prebind(self, pod: Pod, progress: _Progress) -> bool:
        for part in progress.parts:
            if wait := part.prebind(pod):
                seconds, problem = part.time_limit(pod)
                deadline = progress.waiting_since.setdefault(part, self._now) + seconds
                if self._now >= deadline:
                    raise Withdraw(f"{problem} within {seconds} seconds")
                self._await(pod.id, progress, wait.keys, deadline)
                if wait.write:
                    self._send(pod, progress, wait.write)
                return True
        return False

    def _withdraw(self, pod: Pod, placement: Placement, progress: _Progress) -> None:
        if pod.version == placement.withdrawn_at:
            self._send(pod, progress, mark_unscheduled(pod, "SchedulerError", placement.message, placement.at))
        elif waits := [wait for part in progress.parts if (wait := part.release())]:
            self._await(pod.id, progress, [key for wait in waits for key in wait.keys], None)
        else:
            try_again(self._txn, self._settings, pod.id, self._now, failed=True)

    def _await(self, uid: str, progress: _Progress, keys: Sequence[str], deadline: float | None) -> None:
        for key in progress.awaited:
            self._waiting_on.discard(key, uid)
        for key in keys:
            self._waiting_on.add(key, uid, None)
        progress.awaited = keys
        if deadline is None:
            self.timers.cancel(uid)
        else:
            self.timers.set(uid, deadline)

    def _send(self, pod: Pod, progress: _Progress, write: Write) -> None:
        if write != progress.last:
            progress.failures = 0
        elif self._now < progress.retry_at:
            if progress.retry_at != inf:
                self.timers.set(pod.id, progress.retry_at)
            return
        progress.last, progress.in_flight = write, True
        self._outbox.send("bindings", write, partial(self._answered, pod, progress))

    def _answered(self, pod: Pod, progress: _Progress, written: Written, now: float) -> None:
        write = written.write
        progress.in_flight = False
        if written.ok:
            progress.retry_at = inf
            if isinstance(write, Bind):
                self._outbox.events.append(scheduled(pod, write.node, now))
                return
            if isinstance(write, MarkPod) and write.condition.reason != WAITING_FOR_VOLUMES:
                self._outbox.events.append(failed_scheduling(pod, write.condition.message, now))
            for part in progress.parts:
                part.landed(write)
        else:
            progress.failures += 1
            # After a 404 or a 409 the watcher will report a newer pod. That changes the write, which ends the pause.
            outdated = written.status in (404, 409)
            progress.retry_at = now + (_LONGEST_PAUSE if outdated else doubled(0.25, progress.failures, _LONGEST_PAUSE))
            passing = outdated or written.status == 429 or written.status >= 500
            # If there was no answer at all, the server is down. Withdrawing would need it too, so the write is retried.
            if written.status and not (passing and progress.failures < _TRIES):
                progress.error = f"the API server refused to bind it: {written.message}"
        self._look_again(pod.id)
