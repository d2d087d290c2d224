"""Finds and orders workloads without judging them, so that only one page of them needs a report."""

from collections import Counter
from collections.abc import Mapping
from math import inf
from typing import Literal, NamedTuple

from moorage.events.admissions import usage_of
from moorage.events.shape import Shape
from moorage.kinds.workload import Workload
from moorage.model.meta import qualified
from moorage.state.fold import State
from moorage.state.lifecycle import is_evicting, may_run

Stage = Literal["waiting", "running", "held"]
_STAGES: dict[str, Stage] = {"Admitted": "running", "Evicting": "running", "Held": "held"}
# Those with quota come first, in the order that `get workloads` gives them.
_RANKS = {"Admitted": 0, "Evicting": 1, "Reserved": 2, "Pending": 3, "Held": 3}


class Entry(NamedTuple):
    id: str
    namespace: str
    state: str
    stage: Stage
    local_queue_id: str
    # Empty unless it has quota.
    charged_to: str
    age: tuple[float, int]
    # What a search looks in, in lower case: its name, its queue and its labels.
    text: str


class Catalog:
    """The workloads that have not ended. Call `sync` after the State has changed."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._changes = state.workloads.follow()
        self.entries: dict[str, Entry] = {}

    def sync(self) -> None:
        for id in self._changes.take():
            workload = self._state.workloads.get(id)
            if workload and (workload.controller or workload.pods) and not workload.ended:
                self.entries[id] = _entry(workload)
            else:
                self.entries.pop(id, None)

    def find(self, namespace: str | None, *, queue: str = "", node: str = "", search: str = "") -> list[Entry]:
        """`queue` is a ClusterQueue. Every word of `search` must be found."""
        state, found = self._state, list(self.entries.values())
        if node:
            ids = {state.workload_ids.get(uid) for uid in state.node_occupants.members(node)}
            found = [each for each in found if each.id in ids]
        if namespace is not None:
            found = [each for each in found if each.namespace == namespace]
        if queue:
            homes = self._homes()
            found = [each for each in found if (each.charged_to or homes.get(each.local_queue_id)) == queue]
        for word in set(search.lower().split()):
            found = [each for each in found if word in each.text]
        return found

    def in_order(self, entries: list[Entry], positions: Mapping[str, int]) -> list[Entry]:
        homes = self._homes()

        def order(entry: Entry) -> tuple[str, int, float, tuple[float, int]]:
            queue = entry.charged_to or homes.get(entry.local_queue_id, "")
            return queue, _RANKS[entry.state], positions.get(entry.id, inf), entry.age

        return sorted(entries, key=order)

    def _homes(self) -> dict[str, str]:
        return {id: each.spec.cluster_queue for id, each in self._state.local_queues.items()}


def requested(state: State, workload: Workload) -> Counter[str]:
    """The quota that it has, or else asks for, for all its pods together."""
    total = Counter[str]()
    if workload.admission:
        for (_, resource), amount in usage_of(workload.admission.grants).items():
            total[resource] += amount
    else:
        # If all its pods have ended, it is shown with the size that it had.
        item = workload.object
        for count, shape in pods_asked_for(state, workload) or [(workload.kind.size(item), item.shape)]:
            total.update({resource: amount * count for resource, amount in shape.charge.items()})
    del total["pods"]
    return total


def pods_asked_for(state: State, workload: Workload) -> list[tuple[int, Shape]]:
    """How many pods of each shape, for a workload that has no quota."""
    if pending := state.pending.get(workload.id):
        return [(each.size, each.shape) for each in pending.pod_sets]
    if item := workload.controller:
        asked = workload.kind.audit_fields(item)
        return [(each.pods, each.shape) for each in asked.get("pod_sets", ())] or [(asked["pods"], item.shape)]
    return [(1, pod.shape) for pod in workload.living]


def labels_of(workload: Workload) -> dict[str, str]:
    return {**workload.object.shape.labels, **workload.kind.labels(workload.object)}


def _entry(workload: Workload) -> Entry:
    item, kind, admission = workload.object, workload.kind, workload.admission
    if admission:
        state = "Admitted" if may_run(admission) else "Evicting" if is_evicting(admission) else "Reserved"
    else:
        state = "Held" if kind.is_on_hold(workload) else "Pending"
    namespace, queue = item.shape.namespace, item.shape.local_queue
    labels = " ".join(map("=".join, labels_of(workload).items()))
    text = f"{namespace}/{kind.name_of(item)} {kind.name}/{kind.name_of(item)} {queue} {labels}".lower()
    charged_to = admission.cluster_queue if admission else ""
    age = item.created, item.arrival
    return Entry(
        workload.id, namespace, state, _STAGES.get(state, "waiting"), qualified(namespace, queue), charged_to, age, text
    )
