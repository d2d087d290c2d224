"""Starts a reservation once its victims have left, and gives it up if they will not."""

from collections import Counter
from collections.abc import Iterable

from moorage.binder.transaction import Transaction
from moorage.events.admissions import Admission
from moorage.model.queueing import Queueing
from moorage.placement.snapshot import Cluster
from moorage.quota.ledger import Ledger
from moorage.state import lifecycle
from moorage.state.lifecycle import Deadline
from moorage.state.table import Index, take_all

_NO_QUOTA = Deadline(0.0, "QuotaUnavailable", "The quota that was reserved for it is no longer there")
# A message lists no more pods or queues than this.
_MOST_NAMED = 3


class Reservations:
    def __init__(self, cluster: Cluster, queueing: Queueing, ledger: Ledger, txn: Transaction) -> None:
        self._txn = txn
        self._cluster = cluster
        self._state = state = cluster.state
        self._queueing = queueing
        self._ledger = ledger
        # The ids of reservations, by each workload, pod, resource claim or placement that they wait for.
        self._waiting = Index[str, None]()
        self._device_users = state.resource_claims.follow(), state.placements.follow()

    def waiting_for(self, *changed: Iterable[str]) -> dict[str, None]:
        """The reservations to look at again, now that these workloads and occupants have changed."""
        due: dict[str, None] = {}
        changed += (take_all(self._device_users),)
        for ids in changed if self._waiting else ():
            for id in ids:
                due |= self._waiting.pop(id, {})
        return due

    def advance(self, admission: Admission, now: float) -> Admission | Deadline:
        """The admission, started if it can be. Or else why it must be evicted."""
        state = self._state
        if in_the_way := self._overdue_on_its_nodes(admission):
            return self._given_up(admission, in_the_way)
        workloads = admission.waits_for_workloads.items()
        victims = [each for id, attempt in workloads if (each := state.admissions.get(id)) and each.attempt == attempt]
        # What is left of a stuck victim is on other nodes, so only its quota can be in the way.
        left = [each.id for each in victims if not each.stuck]
        pods = [uid for uid in admission.waits_for_pods if uid in state.occupants and uid in state.evictions]
        if not (left or pods) and (users := self._users_of_its_devices(admission)):
            # The claim controller frees a victim's devices only after the victim has gone.
            if now >= (deadline := lifecycle.victims_deadline(state, self._queueing, admission)).at:
                return deadline._replace(message="The devices of the work that it preempted have not been freed")
            left = users
        elif not (left or pods):
            # Another reservation may have started first, with the quota that this one's victims freed.
            if (others := self._ledger.start(admission.id)) is None:
                return self._given_up(admission, self._pods_of(each.id for each in victims)) if victims else _NO_QUOTA
            if not others:
                return lifecycle.with_victims_gone(admission, now)
            left, admission = others, lifecycle.with_victims(state, admission, others, (), now)
            # They were leaving anyway. Now that somebody waits for them, the limit on their grace periods applies.
            for uid in self._pods_of(others):
                self._txn.evict_pod(uid, admission.id, state.pods[uid].shape.profile)
        elif now >= lifecycle.victims_deadline(state, self._queueing, admission).at:
            # A controller takes a while to delete many pods, and each has its grace period from then.
            renewed = lifecycle.with_victims(state, admission, left, pods, now)
            if renewed.victims_running >= admission.victims_running:
                return self._given_up(admission, [*self._pods_of(left), *pods])
            admission = renewed
        for id in (*left, *pods):
            self._waiting.add(id, admission.id, None)
        return admission

    def _users_of_its_devices(self, admission: Admission) -> list[str]:
        slots = self._state.vacant_slots.members(admission.id) if self._cluster.has_devices else ()
        return [id for slot in slots for id in self._cluster.devices.awaited(slot)]

    def _overdue_on_its_nodes(self, admission: Admission) -> list[str]:
        """The pods whose room it may have been promised, and that have since failed to leave."""
        state = self._state
        nodes = {node for slots in admission.slots for node in slots.nodes} if state.overdue else ()
        here = (state.overdue.get(uid) for node in nodes for uid in state.node_occupants.members(node))
        return sorted(each.id for each in here if each and each.evicted and each.at > admission.at)

    def _pods_of(self, workloads: Iterable[str]) -> list[str]:
        return sorted(uid for id in workloads for uid in self._state.pods_of(id) if uid in self._state.occupants)

    def _given_up(self, admission: Admission, uids: list[str]) -> Deadline:
        """The message names the pods of its own namespace. Those of others are given by queue and count only."""
        state, named, others = self._state, [], Counter[str]()
        for pod in filter(None, map(state.pods.get, uids)):
            if pod.shape.namespace == admission.namespace:
                named.append(f"pod {pod.name} on node {state.occupants[pod.id].node}")
            else:
                overdue = state.overdue.get(pod.id)
                owner = state.admissions.get(overdue.workload if overdue else state.workload_ids.get(pod.id, ""))
                others[f"of ClusterQueue {owner.cluster_queue}" if owner else "of another namespace"] += 1
        named += (f"{count} pod{'s' * (count > 1)} {whose}" for whose, count in sorted(others.items()))
        listed = ", ".join(named[:_MOST_NAMED]) + (", and others" if len(named) > _MOST_NAMED else "")
        deadline = lifecycle.victims_deadline(state, self._queueing, admission)
        return deadline._replace(at=0.0, message=f"{deadline.message}: {listed}" if listed else deadline.message)
