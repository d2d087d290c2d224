"""DaemonSets. Their pods go through the scheduler, each tied to one node by its affinity."""

from collections import Counter

from msgspec.structs import replace

from moorage.model.cluster import Node
from moorage.model.controllers import DaemonSet
from moorage.model.pods import Pod, PodSpec
from moorage.model.selectors import NodeSelector, NodeSelectorTerm, having
from moorage.model.taints import Toleration, repels
from moorage.simulator.cluster.pods import finished
from moorage.simulator.cluster.store import Key, key_of
from moorage.simulator.controllers.base import Controllers, PodController

_NAME = "metadata.name"
_TOLERATIONS = (
    *(Toleration(f"node.kubernetes.io/{key}", "Exists", effect="NoExecute") for key in ("not-ready", "unreachable")),
    *(
        Toleration(f"node.kubernetes.io/{key}", "Exists", effect="NoSchedule")
        for key in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
    ),
)
_WITH_HOST_NETWORK = (Toleration("node.kubernetes.io/network-unavailable", "Exists", effect="NoSchedule"),)


class DaemonSets(PodController[DaemonSet]):
    kind = DaemonSet

    def __init__(self, controllers: Controllers) -> None:
        super().__init__(controllers)
        # By owner and node. A pod counts until it is gone.
        self._pods: Counter[tuple[Key, str]] = Counter()
        self._synced: dict[Key, DaemonSet] = {}
        self.store.listen(Node, self._node_changed)

    def pod_changed(self, owner: Key, old: Pod | None, new: Pod | None) -> None:
        if old is None and new and not finished(new):
            self._pods[owner, _node_name(new)] += 1
        elif new is None and old and not finished(old):
            self._pods[owner, _node_name(old)] -= 1
            self.agenda.soon(self._sync_node, _node_name(old))

    def sync(self, owner: DaemonSet) -> None:
        self._synced[key_of(owner)] = owner
        for node in self.store.all(Node):
            self._cover(owner, node)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and self._synced:
            self.agenda.soon(self._sync_node, new.metadata.name)

    def _sync_node(self, name: str) -> None:
        if node := self.store.get(Node, ("", name)):
            for owner in self._synced.values():
                self._cover(owner, node)

    def _cover(self, owner: DaemonSet, node: Node) -> None:
        if self._pods[key_of(owner), node.metadata.name]:
            return
        template, spec = owner.spec.template, owner.spec.template.spec
        tolerations = spec.tolerations + _TOLERATIONS + (_WITH_HOST_NETWORK if spec.host_network else ())
        if _selects(spec, node) and not repels(node.spec.taints, tolerations):
            here = NodeSelector((NodeSelectorTerm(match_fields=having({_NAME: node.metadata.name})),))
            affinity = replace(spec.affinity, node_affinity=replace(spec.affinity.node_affinity, required=here))
            spec = replace(spec, affinity=affinity, tolerations=tolerations)
            self.controllers.make_pod(owner, replace(template, spec=spec), node=node.metadata.name)


def _selects(spec: PodSpec, node: Node) -> bool:
    name, labels = node.metadata.name, node.metadata.labels
    if spec.node_name not in ("", name) or not spec.node_selector.items() <= labels.items():
        return False
    required = spec.affinity.node_affinity.required
    return required is None or required.accepts(name, labels)


def _node_name(pod: Pod) -> str:
    """The node that it is on, or is meant for."""
    required = pod.spec.affinity.node_affinity.required or NodeSelector()
    meant = (name for term in required.node_selector_terms for rule in term.match_fields for name in rule.values)
    return pod.spec.node_name or next(meant, "")
