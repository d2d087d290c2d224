"""Whether a workload's pods would pass the ResourceQuotas of its namespace: now, or once it has preempted."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator

from moorage.events.work import Plan
from moorage.quota.admission_filters import Wait
from moorage.quota.cohort_cache import CohortCache
from moorage.quota.cohort_tree import Charged
from moorage.quota.namespaces.usage import Key, NamespaceUsage
from moorage.quota.preemption.base import goes_by_age, other_borrowers, preemptible, preempts
from moorage.quota.preemption.shortage import Shortage
from moorage.rules.resource_quotas import Use
from moorage.state.fold import State
from moorage.state.pending.resource_quotas import described, units
from moorage.state.pending_workload import PendingWorkload
from moorage.state.table import Index


class NamespaceRoom:
    """The part of a Ledger that answers for ResourceQuotas."""

    def __init__(self, state: State, cache: CohortCache) -> None:
        self._state = state
        self._cache = cache
        self.usage = NamespaceUsage(state)
        # By namespace and workload. Then the namespace of each of those workloads.
        self._assumed = Index[str, tuple[PendingWorkload, Plan]]()
        self._namespaces: dict[str, str] = {}
        # If set, a workload sees only the assumed plans of its own cohort tree. The flavor assigner must not make one
        # tree wait for another, so it leaves that conflict to the binder.
        self.by_tree = False

    def assume(self, workload: PendingWorkload, plan: Plan) -> None:
        if workload.shape.namespace in self._state.namespace_quotas:
            self._namespaces[workload.id] = workload.shape.namespace
            self._assumed.add(workload.shape.namespace, workload.id, (workload, plan))

    def forget(self, id: str) -> None:
        if id in self._namespaces:
            self._assumed.discard(self._namespaces.pop(id), id)

    def shortage(self, workload: PendingWorkload, count: int) -> Shortage | None:
        """None if so many of its pods would pass now."""
        if not workload.pod_use:
            return None
        over = self._over(workload, count)
        if all(value + self.usage.lag(key) <= 0 for key, value in over.items()):
            return None
        leaving = self._held_by(self._leaving(workload))
        short = {key: value - leaving[key] for key, value in over.items() if value > leaving[key]}
        return Shortage(short, self._held_in(workload.shape.namespace))

    def wait(self, workload: PendingWorkload) -> Wait | None:
        """Why even its fewest pods would not pass, whoever it evicted. Its queue's policy decides whom it may."""
        if (shortage := self.shortage(workload, fewest(workload))) is None:
            return None
        if shortage.short and self._is_met_by(shortage, self._preemptible(workload)):
            return None
        return Wait(self.reason(workload), resource_quota=True)

    def reason(self, workload: PendingWorkload) -> str:
        """It never quotes what is in use, or every pod that came or went would rewrite every waiting Job's message."""
        count, quotas = fewest(workload), self._state.namespace_quotas.members(workload.shape.namespace)
        short = (key for key, value in self._over(workload, count).items() if value + self.usage.lag(key) > 0)
        return described(quotas, workload.pod_sets, workload.pod_use, count, short, "more than is left of its limit of")

    def is_in_doubt(self, workload: PendingWorkload) -> bool:
        """True if it needs victims for a ResourceQuota, and their priority alone does not let it have them."""
        if (shortage := self.shortage(workload, fewest(workload))) is None:
            return False
        home = self._cache.queue(workload.cluster_queue)
        return bool(home.spec.policies.victim_order) or not self._is_met_by(shortage, preemptible(workload, home, home))

    def rank(self, workload: PendingWorkload) -> Hashable:
        """The same for the workloads of one ClusterQueue that may evict the same victims."""
        home = self._cache.queue(workload.cluster_queue)
        return (
            (workload.default_order if goes_by_age(workload, home) else workload.priority) if preempts(home) else None
        )

    def most(self, workload: PendingWorkload) -> Use:
        """An upper bound on what the workload could have of each limit that it needs, with all its possible victims."""
        usage, freed = self.usage, Counter[Key]()
        held_by = self._held_in(workload.shape.namespace)
        for victim in self._preemptible(workload):
            freed.update(held_by(victim.id))
        if not freed:
            return {key: usage.room(key) - usage.lag(key) for key in workload.pod_use}
        freed.update(self._held_by(self._leaving(workload)))
        return {key: usage.room(key) + freed[key] for key in workload.pod_use}

    def in_the_way(self, id: str) -> list[str] | None:
        """The evictions that must end before a reservation's pods pass. None if no eviction will make room for them."""
        usage, charges = self.usage, self._cache.charges
        if not (wanted := usage.coming.get(id)):
            return []
        namespace = self._state.admissions[id].namespace
        # Other reservations make no pods until they start.
        room = Counter({key: usage.room(key) for key in wanted})
        for other in usage.expecting.members(namespace):
            if other != id and other in charges and charges[other].reserved:
                room.update({key: value for key, value in usage.coming[other].items() if key in wanted})
        awaited = []
        for other in sorted(usage.evicting.members(namespace)):
            held = usage.held_by(other)
            if any(room[key] < 0 for key in held if key in wanted):
                awaited.append(other)
                room.update(held)
        return awaited if all(room[key] >= 0 for key in wanted) else None

    def _over(self, workload: PendingWorkload, count: int) -> Use:
        """By how much each limit would be passed, by the sums on the log and the assumed plans."""
        count = units(workload.pod_sets, count)
        over = {key: value * count - self.usage.room(key) for key, value in workload.pod_use.items()}
        for other, plan in self._assumed_beside(workload):
            for key in over:
                over[key] += other.pod_use.get(key, 0) * units(other.pod_sets, plan.shares[0].count)
        return over

    def _assumed_beside(self, workload: PendingWorkload) -> Iterator[tuple[PendingWorkload, Plan]]:
        tree = self._cache.queue(workload.cluster_queue).tree
        for other, plan in self._assumed.members(workload.shape.namespace).values():
            if other.id != workload.id and (not self.by_tree or other.cluster_queue in tree.queues):
                yield other, plan

    def _leaving(self, workload: PendingWorkload) -> set[str]:
        victims = (id for _, plan in self._assumed_beside(workload) for id in plan.victims)
        return {*self.usage.evicting.members(workload.shape.namespace), *victims}

    def _held_by(self, ids: Iterable[str]) -> Counter[Key]:
        held = Counter[Key]()
        for id in ids:
            held.update(self.usage.held_by(id))
        return held

    def _held_in(self, namespace: str) -> Callable[[str], Counter[Key]]:
        """Like `held_by`, but passes quickly over the workloads of other namespaces."""
        admissions = self._state.admissions

        def held_by(id: str) -> Counter[Key]:
            return self.usage.held_by(id) if id in admissions and admissions[id].namespace == namespace else Counter()

        return held_by

    def _preemptible(self, workload: PendingWorkload) -> Iterator[Charged]:
        home = self._cache.queue(workload.cluster_queue)
        for queue in (home, *other_borrowers(home)):
            yield from preemptible(workload, home, queue)

    def _is_met_by(self, shortage: Shortage, victims: Iterable[Charged]) -> bool:
        for victim in victims:
            shortage.count(victim.id, 1)
            if shortage.is_met:
                return True
        return False


def fewest(workload: PendingWorkload) -> int:
    return units(workload.pod_sets, workload.min_count or workload.pod_sets[0].size)
