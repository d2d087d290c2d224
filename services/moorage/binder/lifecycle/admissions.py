"""The life of an admission: claim, start, shrink as pods finish, evict, release."""

from collections import Counter

from msgspec.structs import replace

from moorage.binder.lifecycle.requeue import evict
from moorage.binder.lifecycle.slots import Usher, vacancies, with_slots
from moorage.binder.timers import Alarms
from moorage.binder.transaction import Draft
from moorage.config.settings import Settings
from moorage.events.admissions import Admission
from moorage.events.facts import Job, Pod
from moorage.placement.placer import Placer
from moorage.quota.adoption import adopt, seated
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.state.lifecycle import DEACTIVATING, Limit, limits
from moorage.state.pending.assembly import is_over
from moorage.state.table import Index, Table, take_all

_SECONDS_BETWEEN_LOOKS = 1.0


class Admissions:
    def __init__(self, state: State, settings: Settings, placer: Placer, ledger: Ledger, draft: Draft) -> None:
        self._state = state
        self._queueing = settings.queueing
        self._ledger = ledger
        self._draft = draft
        self._usher = Usher(placer, draft)
        self._queued = state.queued.follow()
        self._occupants = state.occupants.follow()
        self._queues = [
            table.follow()
            for table in (state.cluster_queues, state.local_queues, state.priority_classes, state.flavors)
        ]
        self._supply = [table.follow() for table in (state.nodes, state.volume_claims, state.volumes)]
        self._due: dict[str, None] = {}
        # Claims, by each workload or pod that they wait for.
        self._claimants = Index[str, None]()
        self._homeless: set[str] = set()
        self._told: dict[str, list[str]] = {}
        # Why pods of admitted workloads have no node: a reason and a message, by uid.
        self.notes = Table[tuple[str, str]]()
        self.alarms = Alarms()

    def adopt(self, now: float) -> bool:
        """Returns whether it did. Adopted quota must be on the log before any more is given."""
        state = self._state
        self._due |= self._queued.take()
        if take_all(self._queues):
            self._due |= dict.fromkeys(id for id in state.queued if id not in state.pending)
        adopted = [
            found for id in self._due if id not in state.pending and (found := adopt(state, self._ledger, id, now))
        ]
        for admission in adopted:
            self._draft.put(admission)
        return bool(adopted)

    def advance(self, now: float) -> None:
        due, self._due = self._due | self.alarms.take_due(now), {}
        occupants, supply = self._occupants.take(), take_all(self._supply)
        for id in (*due, *occupants) if self._claimants else ():
            due |= self._claimants.pop(id, {})
        if supply:
            due |= dict.fromkeys(sorted(self._homeless))
        elif self._homeless and any(id not in self._state.occupants for id in occupants):
            for id in sorted(self._homeless):
                self.alarms.bring_forward(id, now + _SECONDS_BETWEEN_LOOKS)
        admitted = [admission for id in due if (admission := self._state.admissions.get(id))]
        for id in due:
            self.alarms.cancel(id)
            self._homeless.discard(id)
            for uid in self._told.pop(id, ()):
                self.notes.put(uid, None)
        for admission in sorted(admitted, key=lambda each: (-each.priority, each.queued_at)):
            self._review(admission, now)

    def _review(self, admission: Admission, now: float) -> None:
        state, id = self._state, admission.id
        job, members = state.jobs.get(id), state.members.members(id)
        living = [pod for pod in members.values() if not is_over(pod)]
        on_nodes = any(pod.id in state.occupants for pod in living)
        if admission.evicted:
            self._draft.evict_workload(id, admission.evicted, living[0].shape.profile if living else "")
            if not on_nodes and (job is None or job.finished or _has_stopped(job, admission)):
                self._draft.delete(Admission, id)
        elif (job.finished and not on_nodes) if job else not living:
            self._draft.delete(Admission, id)
        else:
            self._run(admission, job, living, now)

    def _run(self, admission: Admission, job: Job | None, living: list[Pod], now: float) -> None:
        state, subject = self._state, job or living[0]
        changed = self._shrunk(self._awaited(admission, now), job)
        # Its Job has ended or gone, and only its pods are left.
        if job.finished if job else not subject.shape.local_queue:
            changed = replace(changed, slots=())
        else:
            priority = state.assembly.priority(subject)
            changed = self._readiness(changed, job, living, now)
            changed = changed if priority in (None, changed.priority) else replace(changed, priority=priority)
            held = job.on_hold if job else any(pod.on_hold for pod in living)
            limit = min(limits(state, self._queueing, changed, subject, held), default=None)
            if living and changed.slots and not changed.is_claim and not (limit and limit.at <= now):
                changed, limit = self._fill(changed, subject, now, held)
            if limit and limit.at <= now:
                evict(state, self._queueing, self._draft, admission, limit, living, now)
                return
            if limit:
                self.alarms.set(admission.id, limit.at)
        if changed != admission:
            self._draft.put(changed)

    def _awaited(self, admission: Admission, now: float) -> Admission:
        """A claim becomes a plain admission once its victims have given up their quota and left their nodes."""
        if not admission.is_claim:
            return admission
        state = self._state
        workloads = admission.waits_for_workloads.items()
        left = [id for id, attempt in workloads if (each := state.admissions.get(id)) and each.attempt == attempt]
        left += [uid for uid in admission.waits_for_pods if uid in state.occupants and uid in state.evictions]
        for id in left:
            self._claimants.add(id, admission.id, None)
        return (
            admission
            if left
            else replace(admission, waits_for_workloads={}, waits_for_pods=(), at=now, active_since=now)
        )

    def _shrunk(self, admission: Admission, job: Job | None) -> Admission:
        """Gives back the quota and slots of pods that will not be needed again. The other slots follow their pods."""
        state, occupied = self._state, seated(self._state, admission.id)
        members = state.members.members(admission.id).values()
        if job and not members and _is_whole(admission, job):
            return admission
        counted = set(admission.succeeded)
        done = [] if job else [pod for pod in members if pod.phase == "Succeeded" and pod.id not in counted]
        by_role = Counter(pod.shape.pod_set_name for pod in done)
        grants = []
        for grant in admission.grants:
            needed = job.count if job else grant.count - by_role[grant.pod_set_name]
            grants.append(
                replace(grant, count=min(grant.count, max(needed, len(occupied.get(grant.pod_set_name, ())))))
            )
        changed = replace(admission, grants=tuple(grants), succeeded=admission.succeeded + tuple(p.id for p in done))
        for index, grant in enumerate(grants if admission.slots else ()):
            nodes = occupied.get(grant.pod_set_name, [])
            changed = with_slots(changed, index, (nodes + vacancies(admission, index, nodes))[: grant.count])
        # A log that was rolled back may have lost the commit that placed its pods.
        return replace(changed, placed=True) if occupied and not changed.placed else changed

    def _readiness(self, admission: Admission, job: Job | None, living: list[Pod], now: float) -> Admission:
        if not self._queueing.wait_for_pods_ready or admission.is_claim:
            return admission
        if job:
            ready = job.ready and not job.suspended
        else:
            ready = sum(pod.ready for pod in living) >= sum(grant.count for grant in admission.grants)
        if ready:
            return replace(admission, was_ready=True, unready_at=None)
        return replace(admission, unready_at=now) if admission.was_ready and admission.unready_at is None else admission

    def _fill(self, admission: Admission, subject: Job | Pod, now: float, held: bool) -> tuple[Admission, Limit | None]:
        filled = self._usher.fill(admission, now)
        misfit, changed = filled.misfit, filled.admission
        notes = {pod.id: ("WaitingForQuota", "its workload was admitted for fewer pods") for pod in filled.extra}
        if misfit:
            had_nodes = not admission.placed and any(slots.nodes for slots in admission.slots)
            if had_nodes and not misfit.early:
                return admission, Limit(0.0, "PodsDidNotFit", f"Its pods did not fit as they came: {misfit.message}")
            self._homeless.add(admission.id)
            # Unschedulable is what an autoscaler looks for.
            notes |= {pod.id: ("Unschedulable", misfit.message) for pod in filled.homeless}
        for uid, note in notes.items():
            self.notes.put(uid, note)
        if notes:
            self._told[admission.id] = list(notes)
        return changed, min(limits(self._state, self._queueing, changed, subject, held), default=None)


def _is_whole(admission: Admission, job: Job) -> bool:
    """Whether the Job still needs every pod that it has quota or a slot for."""
    pairs = zip(admission.grants, admission.slots, strict=False)
    spare_slots = any(len(slots.nodes) > grant.count for grant, slots in pairs)
    return not spare_slots and all(grant.count <= job.count for grant in admission.grants)


def _has_stopped(job: Job, admission: Admission) -> bool:
    deactivated = admission.evicted is not None and admission.evicted.reason in DEACTIVATING
    return job.suspended and (job.on_hold or not deactivated)
