"""The pods of an admitted workload that need nodes.

Those that do not fit their slots go back to a scorer, as one pending entry for each workload. They have their quota
already, so the entry travels like a pod in no queue. It is not a workload, and users never see it.
"""

from collections.abc import Container, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from moorage.events.admissions import Admission
from moorage.events.facts import Pod
from moorage.events.shape import derive, hash_of
from moorage.kinds.pods import is_leaving, needs_node
from moorage.kinds.workload import PodSet, Workload
from moorage.state.facts import Facts
from moorage.state.lifecycle import Phase, may_run, phase_of
from moorage.state.occupancy import Occupancy
from moorage.state.pending.assembly import FIRST_ATTEMPT
from moorage.state.pending_workload import DefaultSortKey, NodeSortKey, PendingWorkload
from moorage.state.pods_in_slots import pods_on_nodes

_PREFIX = "unplaced/"


def entry_id(workload: str) -> str:
    return _PREFIX + workload


def workload_behind(id: str) -> str:
    """The id of the workload that an entry is for. Any other id is returned as it is."""
    return id.removeprefix(_PREFIX)


class Arrivals(NamedTuple):
    # For each grant, the pods to place now, by rank. First pods are due only once they have all arrived,
    # and late pods only after those have been placed.
    due: list[list[Pod]]
    # The pods beyond the number that the workload was admitted for.
    extra: list[Pod]


def pods_to_place(occupants: Container[str], workload: Workload) -> Mapping[str, Pod]:
    """`occupants` must be the State's own."""
    return workload.pods.where(_lacks_node, occupants)


def _lacks_node(occupants: Container[str], pod: Pod) -> bool:
    return pod.id not in occupants and needs_node(pod)


def arrivals(facts: Facts, occupants: Container[str], workload: Workload, admission: Admission) -> Arrivals:
    kind, wanted = workload.kind, {grant.pod_set_name: grant.count for grant in admission.grants}
    on_nodes, successors = pods_on_nodes(occupants, workload), set(admission.successors.values())
    # A pod that is being deleted hands its slot on, unless its own predecessor is still there.
    handing_on = [uid for uid in workload.pods.where(is_leaving) if uid not in successors]
    for name, there in on_nodes.items():
        if name in wanted:
            wanted[name] = max(wanted[name] - len(there) + sum(uid in there for uid in handing_on), 0)
    unplaced = pods_to_place(occupants, workload).values()
    waiting = (pod for pod in unplaced if not facts.attempts.get(pod.id, FIRST_ATTEMPT).not_before)
    due: dict[str, list[Pod]] = {name: [] for name in wanted}
    extra = []
    for pod in kind.by_rank(waiting):
        if wanted.get(pod_set := kind.pod_set_of(pod)):
            wanted[pod_set] -= 1
            due[pod_set].append(pod)
        else:
            extra.append(pod)
    for pods in due.values():
        pods.sort(key=attrgetter("rank"))
    if phase_of(admission) is Phase.RUNNING:
        return Arrivals(list(due.values()), extra)
    for grant, slots in zip(admission.grants, admission.slots, strict=True):
        if slots.early is not None and slots.early < grant.count:
            early = due[grant.pod_set_name][: slots.early]
            due[grant.pod_set_name], wanted[grant.pod_set_name] = early, slots.early - len(early)
    return Arrivals([] if any(wanted.values()) else list(due.values()), extra)


def unplaced_entry(facts: Facts, occupancy: Occupancy, workload: Workload) -> PendingWorkload | None:
    """The entry for the pods that the workload's admission lists as unplaced, if they still need nodes."""
    admission, occupants = workload.admission, occupancy.occupants
    if not (admission and admission.unplaced and admission.slots and may_run(admission)):
        return None
    listed = (pod if pod and needs_node(pod) else None for pod in map(workload.pods.get, admission.unplaced))
    if phase_of(admission) is Phase.RUNNING:
        left = [pod for pod in listed if pod and pod.id not in occupants]
        due = [[pod for pod in left if workload.kind.pod_set_of(pod) == g.pod_set_name] for g in admission.grants]
    elif all(pod and pod.id not in occupants for pod in listed):
        due = arrivals(facts, occupants, workload, admission).due
    else:
        return None
    return entry_of(facts, admission, due, has_slots=workload.id in occupancy.vacant_slots) if any(due) else None


def entry_of(facts: Facts, admission: Admission, due: Sequence[list[Pod]], *, has_slots: bool) -> PendingWorkload:
    """`due` has the pods of each grant. The entry gets a pod set for each grant that has any."""
    id, pod_sets = entry_id(admission.id), []
    for grant, pods in zip(admission.grants, due, strict=True):
        if pods:
            shape = derive(pods[0].shape, local_queue="", pod_set_name=grant.pod_set_name)
            pod_sets.append(PodSet(shape, len(pods), tuple(pod.id for pod in pods)))
    # It is a class by itself. A refusal holds only for these very pods, and depends on whether they have slots.
    shapes = [(pod.id, pod.shape.key) for pods in due for pod in pods]
    key = hash_of((id, admission.attempt, phase_of(admission).value, has_slots, shapes))
    attempt, priority = facts.attempts.get(id, FIRST_ATTEMPT), pod_sets[0].shape.priority
    # The workload holds quota and is running short, so it goes before all other work of the same pod priority.
    order = NodeSortKey(-priority - 0.5, DefaultSortKey(-priority, admission.queued_at, 0, id))
    return PendingWorkload(
        id=id,
        name=admission.name,
        class_key=key,
        full_key=key,
        pod_sets=tuple(pod_sets),
        node_order=order,
        owner=admission.id,
        attempt=attempt.number,
        backing_off=bool(attempt.not_before),
        admitted=admission.id,
    )
