"""The result of `moorage explain`."""

from msgspec.structs import replace

from moorage.cli.snapshot import Snapshot
from moorage.events.facts import Pod
from moorage.events.shape import Shape
from moorage.model.errors import BadInput
from moorage.model.meta import Struct
from moorage.placement.explanation import Explanation, NodeVerdict, Victims, explain
from moorage.placement.placer import Placer
from moorage.quota.grants import flavored, grants
from moorage.quota.reasons import by_flavor


class PodReport(Struct, frozen=True):
    namespace: str
    name: str
    # Set if it is already bound. It is then judged as if it were not.
    node: str | None
    message: str
    preemption: Victims | None
    nodes: list[NodeVerdict]


class FlavorReport(Struct, frozen=True):
    name: str
    # Empty if it would do.
    reason: str


class WorkloadReport(Struct, frozen=True):
    namespace: str
    name: str
    cluster_queue: str
    # From 1, among those that wait in its ClusterQueue.
    position: int
    message: str
    flavors: list[FlavorReport]


class Result(Struct, frozen=True):
    pods: list[PodReport]
    workloads: list[WorkloadReport]


def explain_pods(snapshot: Snapshot, namespace: str | None, name: str | None) -> Result:
    state = snapshot.state
    pods = [pod for pod in state.pods.values() if namespace in (None, pod.shape.namespace)]
    if name is None:
        pods = [pod for pod in pods if not (pod.node or pod.finished or pod.shape.terminating)]
    elif not (pods := [pod for pod in pods if pod.name == name]):
        raise BadInput(f"there is no pod {name} in {f'namespace {namespace}' if namespace else 'any namespace'}")
    explainer = _Explainer(snapshot)
    for pod in sorted(pods, key=lambda pod: (pod.shape.namespace, pod.name)):
        explainer.add(pod)
    return explainer.result


class _Explainer:
    def __init__(self, snapshot: Snapshot) -> None:
        self.result = Result([], [])
        self._state = state = snapshot.state
        self._placer = Placer(state, snapshot.settings.profiles, seed=0)
        self._placer.cluster.sync()
        self._known: dict[tuple[str, str], Explanation] = {}
        self._ledger = snapshot.ledger
        lines = map(state.queues.order, state.cluster_queues)
        self._positions = {turn.id: position for line in lines for position, turn in enumerate(line, 1)}

    def add(self, pod: Pod) -> None:
        if pod.id in self._positions and not pod.shape.unsupported:
            found = self._explain_queued(pod)
        else:
            found = self._explain(pod, pod.shape)
        message = "it is held back by a scheduling gate or the hold annotation" if pod.held else found.message
        report = PodReport(pod.shape.namespace, pod.name, pod.node or None, message, found.preemption, found.nodes)
        self.result.pods.append(report)

    def _explain(self, pod: Pod, shape: Shape) -> Explanation:
        key = shape.digest, pod.id if pod.node else pod.nominated_node
        if key not in self._known:
            with self._placer.cluster.without([pod.id]):
                self._known[key] = explain(self._placer, shape, pod.nominated_node)
        return self._known[key]

    def _explain_queued(self, pod: Pod) -> Explanation:
        """By the first plan that fits, else the first for which preemption would make room, else the first."""
        state, shape = self._state, pod.shape
        workload = state.waiting[pod.id]
        offer = self._ledger.offer(workload)
        tried = [
            (plan.name, self._explain(pod, flavored(shape, grants(state, workload, plan)[0]))) for plan in offer.plans
        ]
        flavors = [FlavorReport(name, each.message) for name, each in tried] + [
            FlavorReport(*out) for out in offer.passed_over
        ]
        found = min(
            (each for _, each in tried),
            key=lambda each: (bool(each.message), not each.preemption),
            default=Explanation("", None, []),
        )
        message = "" if tried and not found.message else by_flavor((each.name, each.reason) for each in flavors)
        named = [each for each in flavors if each.name]
        queue, position = workload.cluster_queue, self._positions[pod.id]
        self.result.workloads.append(WorkloadReport(shape.namespace, pod.name, queue, position, message, named))
        return replace(found, message=message)
