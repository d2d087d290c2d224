"""Who owns what, as far as is needed to find a pod's topmost queued owner.

An operator's pods are often its grandchildren: a JobSet makes Jobs, and a LeaderWorkerSet's leader pod owns the
StatefulSet of its workers. A controller reference counts only within its namespace, by kind and uid.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from moorage.model.adapters import Adapter, OperatorObject
from moorage.model.controllers import Job, ReplicaSet, StatefulSet
from moorage.model.meta import Object, ObjectMeta, OwnerReference
from moorage.model.pods import Pod
from moorage.rules.mutation import DEEPEST_OWNER

# Beside the operators' own kinds, these may stand between an operator's object and its pods.
BETWEEN: tuple[type[Object], ...] = (Job, StatefulSet, ReplicaSet)


class _Link(NamedTuple):
    kind: str
    namespace: str
    controller: OwnerReference | None
    # Only an operator's object is counted as queued here.
    queued: bool


class Ancestry(NamedTuple):
    # The uid of the topmost queued owner that is an operator's object, or "".
    top: str
    # The uid of an owner that has not been seen, and that may turn out to lead to one. Otherwise "".
    awaited: str


class Owners:
    def __init__(self, adapters: Collection[Adapter]) -> None:
        self._operators = {each.kind for each in adapters}
        self._between = {kind.__name__ for kind in BETWEEN}
        self._replica_labels = frozenset(each.replicas.index_label for each in adapters if each.replicas)
        self._links: dict[str, _Link] = {}
        self._queued_in = Counter[str]()
        # For each kind whose list is arriving, the uids that it has shown so far.
        self._listed: dict[str, set[str]] = {}

    def see(self, item: Object, *, queued: bool = False) -> None:
        metadata = item.metadata
        if isinstance(item, (OperatorObject, *BETWEEN)) or (isinstance(item, Pod) and self._is_replicas(metadata)):
            self.forget(metadata.uid)
            self._links[metadata.uid] = _Link(type(item).__name__, metadata.namespace, metadata.controller, queued)
            if (listed := self._listed.get(type(item).__name__)) is not None:
                listed.add(metadata.uid)
            if queued:
                self._queued_in[metadata.namespace] += 1

    def forget(self, uid: str) -> None:
        if (link := self._links.pop(uid, None)) and link.queued:
            self._queued_in[link.namespace] -= 1
            if not self._queued_in[link.namespace]:
                del self._queued_in[link.namespace]

    def knows(self, uid: str) -> bool:
        return uid in self._links

    def is_queued(self, uid: str) -> bool:
        return (link := self._links.get(uid)) is not None and link.queued

    def begin_list(self, kind: str) -> None:
        self._listed[kind] = set()

    def end_list(self, kind: str) -> None:
        """Forgets those that the list did not show."""
        listed = self._listed.pop(kind, None)
        if listed is None:
            return
        for uid in [uid for uid, link in self._links.items() if link.kind == kind and uid not in listed]:
            self.forget(uid)

    def ancestry(self, metadata: ObjectMeta) -> Ancestry:
        owner, top = metadata.controller, ""
        # An object that cannot be suspended may have pods before Moorage has seen it, but those pods have a label.
        is_expected = metadata.namespace in self._queued_in or self._is_replicas(metadata)
        for _ in range(DEEPEST_OWNER):
            if owner is None:
                break
            if (link := self._links.get(owner.uid)) is None:
                may_lead = owner.kind in self._between or (owner.kind == "Pod" and self._is_replicas(metadata))
                is_awaited = (is_expected and may_lead) or owner.kind in self._operators
                return Ancestry(top, owner.uid if is_awaited else "")
            if (link.kind, link.namespace) != (owner.kind, metadata.namespace):
                break
            top = owner.uid if link.queued else top
            owner = link.controller
        return Ancestry(top, "")

    def top_of(self, uid: str, namespace: str) -> str:
        """The topmost queued owner of an object that is known by its uid alone."""
        link = self._links.get(uid)
        owners = (link.controller,) if link and link.controller and link.namespace == namespace else ()
        return self.ancestry(ObjectMeta(namespace=namespace, owner_references=owners)).top

    def _is_replicas(self, metadata: ObjectMeta) -> bool:
        return not self._replica_labels.isdisjoint(metadata.labels)
