"""Deployments, ReplicaSets and ReplicationControllers."""

from collections import Counter, defaultdict
from hashlib import sha256
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from moorage.model.controllers import Deployment, ReplicaSet, ReplicasSpec, ReplicationController
from moorage.model.meta import ObjectMeta
from moorage.model.pods import Pod
from moorage.simulator.cluster.pods import active, disrupted
from moorage.simulator.cluster.store import Key, key_of, spell
from moorage.simulator.controllers.base import Controller, Controllers, PodController, owned_by

T = TypeVar("T", ReplicaSet, ReplicationController)

TEMPLATE_HASH = "pod-template-hash"


class _Replicas(PodController[T]):
    def __init__(self, controllers: Controllers) -> None:
        super().__init__(controllers)
        # A pod that ran out its simulate-runtime still counts. Replacing it would never end.
        self._pods: Counter[Key] = Counter()

    def pod_changed(self, owner: Key, old: Pod | None, new: Pod | None) -> None:
        if old is None:
            self._pods[owner] += active(new)
        elif disrupted(old, new):
            self._pods[owner] -= 1
            self.wake(owner)

    def sync(self, owner: T) -> None:
        for lacking in range(owner.spec.replicas - self._pods[key_of(owner)], 0, -1):
            if not self.controllers.make_pod(owner, owner.spec.template, lacking=lacking):
                return


class ReplicaSets(_Replicas[ReplicaSet]):
    kind = ReplicaSet


class ReplicationControllers(_Replicas[ReplicationController]):
    kind = ReplicationController


class Deployments(Controller[Deployment]):
    """There are no rollouts: the newest ReplicaSet makes up whatever all of them lack."""

    kind = Deployment

    def __init__(self, controllers: Controllers) -> None:
        super().__init__(controllers)
        # Oldest first.
        self._sets: defaultdict[Key, dict[str, ReplicaSet]] = defaultdict(dict)
        self.store.listen(ReplicaSet, self._set_changed)

    def _set_changed(self, old: ReplicaSet | None, new: ReplicaSet | None) -> None:
        if new and (owner := new.metadata.controller) and owner.kind == "Deployment":
            self._sets[new.metadata.namespace, owner.name][new.metadata.name] = new

    def sync(self, owner: Deployment) -> None:
        sets = list(self._sets[key_of(owner)].values())
        missing = owner.spec.replicas - sum(replicas.spec.replicas for replicas in sets)
        if not sets:
            hashed = sha256(msgspec.json.encode(owner.spec.template, order="deterministic")).digest()
            self.store.create(replica_set(owner, spell(int.from_bytes(hashed), 10), missing))
        elif missing > 0:
            # After a rollback the one in use is not the newest.
            current = next((replicas for replicas in reversed(sets) if replicas.spec.replicas), sets[-1])
            self.store.update(current, spec=replace(current.spec, replicas=current.spec.replicas + missing))


def replica_set(deployment: Deployment, template_hash: str, replicas: int) -> ReplicaSet:
    selector, template = deployment.spec.selector, deployment.spec.template
    label = {TEMPLATE_HASH: template_hash}
    labels = template.metadata.labels | label
    return ReplicaSet(
        metadata=ObjectMeta(
            name=f"{deployment.metadata.name}-{template_hash}",
            namespace=deployment.metadata.namespace,
            labels=labels,
            owner_references=owned_by(deployment),
        ),
        spec=ReplicasSpec(
            replace(selector, match_labels=selector.match_labels | label),
            replace(template, metadata=replace(template.metadata, labels=labels)),
            replicas,
        ),
    )
