"""Nodes for all of a queued workload's pods, or for none."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager

from moorage.events.shape import Shape
from moorage.events.work import Plan
from moorage.placement.diagnosis import Diagnosis
from moorage.placement.placer import Placer
from moorage.placement.preemption import Preemption
from moorage.quota.grants import flavored, grants
from moorage.state.fold import State
from moorage.state.occupancy import Occupant, SlotGroup
from moorage.state.pending_workload import PendingWorkload

# A gang's search for victims cannot be paused, so it is bounded instead. Its pods share this many nodes to compare, and
# each pod gets at least the minimum.
_VICTIM_NODES, _MIN_VICTIM_NODES = 5000, 10


def occupants_of(state: State, workloads: Iterable[str]) -> list[str]:
    """The ids of the occupants that these workloads have on nodes: their pods and their vacant slots."""
    ids = (id for each in workloads for id in (*state.pods_of(each), *state.vacant_slots.members(each)))
    return [id for id in ids if id in state.occupants]


def can_provision(state: State, workload: PendingWorkload, plan: Plan) -> bool:
    """Whether the plan may be admitted without nodes, for an autoscaler to provide them.

    A plan with victims may not, because nobody should be evicted for nodes that may never come.
    """
    autoscaled = [name for name in plan.flavors if (flavor := state.flavors.get(name)) and flavor.spec.autoscaled]
    return bool(autoscaled) and not plan.victims and not any(name in workload.timed_out for name in autoscaled)


class Gang:
    """One attempt to place one plan. Pods are assumed one by one inside `trial`, which undoes it all on exit."""

    def __init__(self, placer: Placer, workload: PendingWorkload, plan: Plan) -> None:
        state = placer.cluster.state
        self.grants = grants(state, workload, plan)
        # For each pod: the index of its pod set, its own shape, and that shape with its flavors applied.
        self.pods: list[tuple[int, Shape, Shape]] = []
        # The largest pods go first, while they have the most nodes to choose from.
        for index in sorted(range(len(self.grants)), key=lambda i: _size(workload.pod_sets[i].shape), reverse=True):
            pod_set, grant = workload.pod_sets[index], self.grants[index]
            if pod_set.pods:
                shapes = (state.pods[uid].shape for uid in pod_set.pods)
                self.pods += [(index, shape, flavored(shape, grant)) for shape in shapes]
            else:
                self.pods += [(index, pod_set.shape, flavored(pod_set.shape, grant))] * grant.count
        self.nodes: list[str] = []
        # The pods placed so far, by the id that each one's slot will have in State.
        self.occupants: dict[str, Occupant] = {}
        # The victims: queued workloads, which are evicted whole, and pods in no queue.
        self.victim_workloads = dict.fromkeys(plan.victims)
        self.victim_pods: dict[str, None] = {}
        self._placer = placer
        self._workload = workload
        self._plan = plan
        self._lifted: list[str] = []
        self._slot_counts = Counter[SlotGroup]()

    @contextmanager
    def trial(self) -> Iterator[None]:
        cluster = self._placer.cluster
        self.lift(occupants_of(cluster.state, self._plan.victims))
        try:
            yield
        finally:
            for id in self.occupants:
                cluster.forget(id)
            for id in self._lifted:
                cluster.restore(id)

    @property
    def next_shape(self) -> Shape | None:
        """The shape of the first pod that has no node yet, with its flavors applied."""
        return self.pods[len(self.nodes)][2] if len(self.nodes) < len(self.pods) else None

    def place(self, suggested: Iterable[str] = ()) -> bool:
        """Places pods until all have nodes or one fits nowhere. A pod takes its suggested node if it still fits."""
        placer, suggestions = self._placer, iter(suggested)
        while shape := self.next_shape:
            node = next(suggestions, "")
            if not (node and placer.fits(shape, node)):
                if not (best := placer.best_nodes(shape, every_node=len(self.pods) > 1)):
                    return False
                node = best[0]
            self._put(node)
        return True

    def preempt(self, evicting: Container[str]) -> bool:
        """Like `place`, but evicts where a pod fits nowhere. Victims are the plan's candidates and pods in no queue.

        `evicting` has the pods that are leaving anyway.
        """
        placer, state = self._placer, self._placer.cluster.state
        most = max(_VICTIM_NODES // len(self.pods), _MIN_VICTIM_NODES) if self.pods else 0
        while not self.place():
            shape = self.next_shape
            assert shape
            found = Preemption(placer, shape, Diagnosis(placer, shape), evicting, self._plan.candidates).best(most=most)
            if found is None:
                return False
            going_anyway = [uid for uid in placer.cluster.node_occupants.members(found.node) if uid in evicting]
            self._put(found.node)
            for uid in (*(victim.id for victim in found.victims), *going_anyway):
                owner = state.workload_ids.get(uid, "")
                if owner in self._plan.candidates and uid not in evicting:
                    self.victim_workloads[owner] = None
                    self.lift(occupants_of(state, [owner]))
                else:
                    self.victim_pods[uid] = None
                    self.lift([uid])
        return True

    def lift(self, ids: Iterable[str]) -> None:
        """Takes these occupants off their nodes until the trial ends."""
        cluster = self._placer.cluster
        for id in ids:
            if id in cluster.occupants:
                cluster.lift(id)
                self._lifted.append(id)

    def occupants_in(self, index: int) -> list[Occupant]:
        return [one for (each, _, _), one in zip(self.pods, self.occupants.values(), strict=False) if each == index]

    def _put(self, node: str) -> None:
        index, shape, _ = self.pods[len(self.nodes)]
        group = SlotGroup(self._workload.id, self.grants[index].pod_set_name, node)
        id = group.slot(self._slot_counts[group])
        self._slot_counts[group] += 1
        self.nodes.append(node)
        self.occupants[id] = self._placer.occupant(shape, node)
        self._placer.cluster.assume(id, self.occupants[id])


def diagnose(placer: Placer, workload: PendingWorkload, plan: Plan) -> tuple[str, Diagnosis]:
    """Why a plan's pods do not all fit: a message, and the diagnosis of the first pod that has no node."""
    with (gang := Gang(placer, workload, plan)).trial():
        gang.place()
        # Ties between nodes are broken at random, so pods of mixed shapes may all have fitted this time. The last pod
        # is then diagnosed.
        diagnosis = Diagnosis(placer, gang.next_shape or gang.pods[-1][2])
    some = f"only {len(gang.nodes)} of {len(gang.pods)} pods fit; for the next, " if gang.nodes else ""
    return some + diagnosis.message, diagnosis


def _size(shape: Shape) -> tuple[int, int, int]:
    devices = sum(amount for resource, amount in shape.requests.items() if "/" in resource)
    return devices, shape.requests.get("cpu", 0), shape.requests.get("memory", 0)
