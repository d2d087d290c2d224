"""Puts into a shape what its resource claims and their templates ask for, and says when a pod must wait for those.

Pods whose resource claims come from one template then share a shape, and so one answer. A Job has that shape before
any of its resource claims exists.
"""

from collections.abc import Iterator
from functools import partial
from typing import cast

from msgspec.structs import replace

from moorage.events import facts
from moorage.events.devices import ClaimTemplate, ContainerRequest, DeviceClass, ResourceClaim, ResourceClaimUse, Slice
from moorage.events.records import Fact, tag
from moorage.model.meta import ObjectMeta, qualified
from moorage.model.pods import Pod, PodSpec
from moorage.model.quantity import amount
from moorage.model.queueing import Queueing
from moorage.state.devices import missing_claim
from moorage.state.fold import State
from moorage.state.table import Feed, Index
from moorage.watcher.changes import FLAW, POD, Changes
from moorage.watcher.device_costs import DeviceCosts

CLAIM, TEMPLATE = tag(ResourceClaim), tag(ClaimTemplate)
_SLICE, _CLASS = tag(Slice), tag(DeviceClass)
DEVICE_TAGS = CLAIM, TEMPLATE, _SLICE, _CLASS
Uses = tuple[ResourceClaimUse, ...]
# A tag and an id.
_Key = tuple[str, str]


class ClaimUses:
    def __init__(self, state: State, changes: Changes, queueing: Queueing, *, offline: bool) -> None:
        """When `offline`, nothing may ever make a pod's resource claims, so the pod does not wait for them."""
        self._state, self._changes, self._offline = state, changes, offline
        # By resource claim or template, whose shapes depend on it: a pod, or for a Job its namespace. Then the reverse.
        self._readers = Index[_Key, Pod | str]()
        self._read: dict[str, set[_Key]] = {}
        self._outdated: dict[str, Pod | str] = {}
        # The unbound pods that have a generated resource claim which is allocated.
        self._allocated: dict[str, Pod] = {}
        self._placements: Feed | None = None
        self._costs = DeviceCosts(queueing)

    def of_template(self, owner: ObjectMeta, spec: PodSpec) -> Uses:
        """For the pods that a Job will make."""
        return tuple(self._resolved(owner, owner.namespace, use, "")[0] for use in _written(spec))

    def of_pod(self, pod: Pod) -> Uses:
        uid, generated = pod.metadata.uid, _generated(pod)
        before = self._changes.known(POD, uid)
        had = {each.name: each for each in before.shape.resource_claims} if before else {}
        self.forget(uid)
        uses = []
        for written in _written(pod.spec):
            use, claim = self._resolved(pod.metadata, pod, written, generated.get(written.name, ""))
            if pod.spec.node_name:
                if claim and claim.devices is not None:
                    use = replace(use, cost=self._costs.held(claim.wanted, claim.devices))
                elif (old := had.get(use.name)) and old.wanted:
                    # A pod's resource claims may be deleted first. It is charged for them until it has gone too.
                    use = replace(use, wanted=old.wanted, cost=old.cost)
            elif use.template and claim and claim.devices is not None:
                self._allocated[uid] = pod
                use = use if uid in self._state.placements else replace(use, claim=claim.object.name)
            uses.append(use)
        if pod.spec.node_name and all(each.wanted for each in uses):
            self.forget(uid)
        return tuple(uses)

    def completed(self, fact: facts.Pod, pod: Pod) -> facts.Pod:
        """Adds what the binder needs to write an unbound pod's resource claims, and whether the pod must wait."""
        status = pod.status.extended_resource_claim_status
        # A pod that is refused outright is told so at once.
        awaits = "" if fact.shape.unsupported else next(self._awaited(fact, pod), "")
        return replace(
            fact,
            gated=fact.gated or bool(awaits),
            awaits=awaits,
            generated_claims=_generated(pod),
            extended_requests=tuple(_extended_requests(pod.spec)),
            extended_claim=status.resource_claim_name if status else "",
        )

    def changed(self, name: str, id: str, new: Fact | None) -> None:
        """Call it just before a fact is set whose tag is among `DEVICE_TAGS`."""
        if name == _SLICE:
            self._costs.set_slice(id, cast("Slice | None", new))
        elif name == _CLASS:
            self._costs.set_class(id, cast("DeviceClass | None", new))
        elif (name, id) in self._readers and (
            new is None or _bearing(new) != _bearing(self._changes.present(name, id))
        ):
            self._outdated |= self._readers[name, id]

    def forget(self, uid: str) -> None:
        for key in self._read.pop(uid, ()):
            self._readers.discard(key, uid)
        self._outdated.pop(uid, None)
        self._allocated.pop(uid, None)

    @property
    def follows_placements(self) -> bool:
        return bool(self._allocated)

    def take_outdated(self) -> list[Pod | str]:
        """The pods to project again, and the namespaces whose Jobs must be."""
        if self._allocated and self._placements is None:
            self._placements = self._state.placements.follow()
        for uid in self._placements.take() if self._placements else ():
            if uid in self._allocated:
                self._outdated[uid] = self._allocated[uid]
        for readers in self._readers.values() if self._costs.take_outdated() else ():
            self._outdated |= readers
        outdated, self._outdated = self._outdated, {}
        return list(outdated.values())

    def _resolved(
        self, owner: ObjectMeta, reader: Pod | str, use: ResourceClaimUse, generated: str
    ) -> tuple[ResourceClaimUse, ResourceClaim | None]:
        def read(name: str, object_name: str) -> ResourceClaim | None:
            key = name, qualified(owner.namespace, object_name)
            self._readers.add(key, owner.uid, reader)
            self._read.setdefault(owner.uid, set()).add(key)
            found: ResourceClaim | None = self._changes.present(*key)
            return found

        claim = read(CLAIM, use.claim or generated) if use.claim or generated else None
        source = claim or (read(TEMPLATE, use.template) if use.template else None)
        return replace(use, wanted=source.wanted, cost=self._costs.most(source.wanted)) if source else use, claim

    def _awaited(self, fact: facts.Pod, pod: Pod) -> Iterator[str]:
        namespace, generated, flaw_of = pod.metadata.namespace, _generated(pod), partial(self._changes.present, FLAW)
        for use in fact.shape.resource_claims:
            name = use.claim or generated.get(use.name, "")
            claim = self._changes.present(CLAIM, qualified(namespace, name)) if name else None
            if claim and claim.terminating:
                yield f'resourceclaim "{name}" is being deleted'
            elif claim and use.template and claim.owner != fact.id:
                yield f'resourceclaim "{name}" was not created for this pod (pod is not owner)'
            elif not claim and (use.wanted is None or (name and not self._offline)):
                yield missing_claim(flaw_of, namespace, replace(use, claim=name))
            elif not (claim or self._offline):
                yield f'the resourceclaim for "{use.name}" has not been created yet'


def _written(spec: PodSpec) -> Iterator[ResourceClaimUse]:
    for each in spec.resource_claims:
        yield ResourceClaimUse(each.name, each.resource_claim_name, each.resource_claim_template_name)


def _generated(pod: Pod) -> dict[str, str]:
    return {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}


def _bearing(fact: Fact | None) -> object:
    """What a shape, or a pod's wait, depends on."""
    if isinstance(fact, ResourceClaim):
        return fact.wanted, fact.owner, fact.terminating, fact.devices is None
    return fact


def _extended_requests(spec: PodSpec) -> Iterator[ContainerRequest]:
    for position, container in enumerate(spec.init_containers + spec.containers):
        ends_first = position < len(spec.init_containers) and container.restart_policy != "Always"
        for resource, quantity in sorted(container.resources.requests.items()):
            if "/" in resource and (count := amount(resource, quantity)):
                yield ContainerRequest(container.name, position, resource, count, ends_first)
