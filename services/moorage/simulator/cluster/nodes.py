"""What the control plane does about a node that is down, tainted or deleted.

These are Kubernetes' node lifecycle controller, taint eviction controller and pod garbage collector.
"""

from collections import defaultdict

from msgspec.structs import replace

from moorage.model.cluster import DOWN_TAINTS, Node
from moorage.model.pods import Pod
from moorage.model.taints import Taint, tolerated
from moorage.simulator.cluster import kubelet
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.pods import active
from moorage.simulator.cluster.store import Key, Store, key_of

UNREACHABLE, NOT_READY = DOWN_TAINTS
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
# The API server gives every pod this much. An exported pod has a uid, and so has not been through its defaults.
_DEFAULT_TOLERATION_SECONDS = 300


class NodeLifecycle:
    """A deleted node's pods go after `collection_delay` seconds.

    A pod may be bound to a working node whose taint it tolerates only for a time. It is deleted then only with
    `repeat`, because its replacements could come and go in the same way for ever.
    """

    def __init__(self, store: Store, agenda: Agenda, *, repeat: bool, collection_delay: float) -> None:
        self._store = store
        self._agenda = agenda
        self._repeat = repeat
        self._collection_delay = collection_delay
        # The pods on each node. A cluster whose nodes are all well never has this made.
        self._pods: defaultdict[str, dict[Key, None]] | None = None
        # The nodes that are down, deleted, or have a NoExecute taint.
        self._troubled: set[str] = set()
        # By a pod's uid, when its tolerations run out.
        self._due: dict[str, float] = {}
        store.listen(Node, self._node_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if node := new or old:
            name = node.metadata.name
            if new is None or new.down or _evicting(new) or name in self._troubled:
                self._agenda.soon(self._review_node, name)

    def _review_node(self, name: str) -> None:
        node = self._store.get(Node, ("", name))
        if node and (missing := _missing_taints(node)):
            node = self._store.update(node, spec=replace(node.spec, taints=node.spec.taints + missing))
        if node is None or node.down or _evicting(node):
            self._troubled.add(name)
        else:
            self._troubled.discard(name)
        for key in list(self._pods_on(name)):
            self._review_pod(key)

    def _pods_on(self, name: str) -> dict[Key, None]:
        if self._pods is None:
            self._pods = defaultdict(dict)
            for pod in self._store.all(Pod):
                if pod.spec.node_name:
                    self._pods[pod.spec.node_name][key_of(pod)] = None
            self._store.listen(Pod, self._pod_changed)
        return self._pods[name]

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not (pod := new or old) or not (name := pod.spec.node_name):
            return
        if new is None:
            del self._pods_on(name)[key_of(pod)]
            self._due.pop(pod.metadata.uid, None)
            return
        self._pods_on(name)[key_of(pod)] = None
        if name in self._troubled and (self._repeat or old is None or kubelet.is_silent(name, self._store)):
            self._agenda.soon(self._review_pod, key_of(pod))

    def _review_pod(self, key: Key) -> None:
        if (pod := self._store.get(Pod, key)) is None:
            return
        node, uid = self._store.get(Node, ("", pod.spec.node_name)), pod.metadata.uid
        if node is None:
            if self._collection_delay:
                self._agenda.after(self._collection_delay, self._collect, key)
            else:
                self._collect(key)
        elif pod.metadata.deletion_timestamp:
            if node.down and any(taint.key == OUT_OF_SERVICE for taint in node.spec.taints):
                self._store.remove(pod)
        elif not active(pod) or (seconds := _tolerated_seconds(pod, node)) is None:
            self._due.pop(uid, None)
        elif (due := self._agenda.clock() + seconds) < self._due.get(uid, float("inf")):
            self._due[uid] = due
            self._agenda.after(seconds, self._evict, (key, uid, due))

    def _collect(self, key: Key) -> None:
        if (pod := self._store.get(Pod, key)) and pod.spec.node_name in self._store.deleted_nodes:
            self._store.remove(pod)

    def _evict(self, eviction: tuple[Key, str, float]) -> None:
        key, uid, due = eviction
        if self._due.get(uid) == due and (pod := self._store.get(Pod, key)) and active(pod):
            kubelet.delete(pod, self._store, self._agenda)


def _evicting(node: Node) -> list[Taint]:
    return [taint for taint in node.spec.taints if taint.effect == "NoExecute"]


def _missing_taints(node: Node) -> tuple[Taint, ...]:
    """A node that is down repels new pods. If only its Ready condition says so, it also begins to evict its own."""
    if not node.down:
        return ()
    if present := [taint for taint in node.spec.taints if taint.key in DOWN_TAINTS]:
        return () if any(taint.effect == "NoSchedule" for taint in present) else (Taint(present[0].key, "NoSchedule"),)
    unknown = any(each.type == "Ready" and each.status == "Unknown" for each in node.status.conditions)
    key = UNREACHABLE if unknown else NOT_READY
    return Taint(key, "NoSchedule"), Taint(key, "NoExecute")


def _tolerated_seconds(pod: Pod, node: Node) -> int | None:
    """How long the pod may stay, by the first toleration that matches each taint. None is for ever."""
    limits = []
    for taint in _evicting(node):
        toleration = next((each for each in pod.spec.tolerations if tolerated(taint, (each,))), None)
        if toleration is None:
            limits.append(_DEFAULT_TOLERATION_SECONDS if taint.key in DOWN_TAINTS else 0)
        elif toleration.toleration_seconds is not None:
            limits.append(min(max(toleration.toleration_seconds, 0), kubelet.CENTURY))
    return min(limits, default=None)
