"""Makes pods' resource claims from their templates, and frees them when their pods are done.

It also does the garbage collector's part, which is to delete the resource claims of a pod that has gone.
"""

from collections import defaultdict

from msgspec.structs import replace

from moorage.model.devices import (
    DELETE_PROTECTION,
    POD_CLAIM_NAME,
    ClaimMeta,
    Consumer,
    ResourceClaim,
    ResourceClaimStatus,
    ResourceClaimTemplate,
)
from moorage.model.pods import Pod, PodResourceClaim
from moorage.simulator.cluster import resource_claims
from moorage.simulator.cluster.pods import active, claim_keys, finished
from moorage.simulator.cluster.resource_quotas import Forbidden
from moorage.simulator.cluster.store import Key, key_of
from moorage.simulator.controllers.base import Controllers, owned_by


class ResourceClaims:
    def __init__(self, controllers: Controllers) -> None:
        self._store = store = controllers.store
        self._agenda = controllers.agenda
        self._controllers = controllers
        # The uids of the pods that have finished or gone. A pod that was never here is not among them, since a dump may
        # leave out the pods of its resource claims.
        self._done: set[str] = set()
        # By a pod's uid, the resource claims that it owns or is a consumer of.
        self._claims: defaultdict[str, dict[Key, None]] = defaultdict(dict)
        # By the key of a template that does not exist, the pods that wait for it.
        self._lacking: defaultdict[Key, dict[Key, None]] = defaultdict(dict)
        store.listen(Pod, self._pod_changed)
        store.listen(ResourceClaim, self._claim_changed)
        store.listen(ResourceClaimTemplate, self._template_changed)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and not finished(new):
            if new.spec.resource_claims and old is None:
                self._wake_pod(key_of(new))
        elif (pod := new or old) and (pod.spec.resource_claims or self._claims):
            self._done.add(pod.metadata.uid)
            for key in self._claims.pop(pod.metadata.uid, ()):
                self._wake(key)

    def _template_changed(self, old: ResourceClaimTemplate | None, new: ResourceClaimTemplate | None) -> None:
        for key in self._lacking.pop(key_of(new), ()) if new else ():
            self._wake_pod(key)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if new is None:
            if old and (owner := old.metadata.controller):
                self._wake_pod((old.metadata.namespace, owner.name))
            return
        uids = [each.uid for each in new.status.reserved_for] + [each.uid for each in new.metadata.owner_references]
        for uid in uids:
            self._claims[uid][key_of(new)] = None
        if new.metadata.deletion_timestamp or not self._done.isdisjoint(uids):
            self._wake(key_of(new))

    def _wake(self, key: Key) -> None:
        if lag := self._controllers.claim_lag:
            self._agenda.after(lag, self._sync_claim, key)
        else:
            self._agenda.soon(self._sync_claim, key)

    def _sync_pod(self, key: Key) -> None:
        if (pod := self._store.get(Pod, key)) is None or finished(pod):
            return
        if pod.spec.node_name:
            self._reserve(pod)
        elif active(pod):
            made = {each.name: each for each in pod.status.resource_claim_statuses}
            for entry in (each for each in pod.spec.resource_claims if each.resource_claim_template_name):
                if claim := self._claim_of(pod, entry.name) or self._generate(pod, entry):
                    made[entry.name] = PodResourceClaim(entry.name, claim.metadata.name)
            if (statuses := tuple(made.values())) != pod.status.resource_claim_statuses:
                self._store.update(pod, status=replace(pod.status, resource_claim_statuses=statuses))

    def _claim_of(self, pod: Pod, entry: str) -> ResourceClaim | None:
        named = (each.resource_claim_name for each in pod.status.resource_claim_statuses if each.name == entry)
        if claim := self._store.get(ResourceClaim, (pod.metadata.namespace, next(named, ""))):
            return claim
        own = filter(None, (self._store.get(ResourceClaim, key) for key in self._claims.get(pod.metadata.uid, ())))
        return next((each for each in own if _is_made_for(each, pod, entry)), None)

    def _generate(self, pod: Pod, entry: PodResourceClaim) -> ResourceClaim | None:
        namespace = pod.metadata.namespace
        if (
            template := self._store.get(ResourceClaimTemplate, (namespace, entry.resource_claim_template_name))
        ) is None:
            self._lacking[namespace, entry.resource_claim_template_name][key_of(pod)] = None
            return None
        metadata = ClaimMeta(
            generate_name=f"{pod.metadata.name}-{entry.name}-",
            namespace=namespace,
            labels=template.spec.metadata.labels,
            annotations=template.spec.metadata.annotations | {POD_CLAIM_NAME: entry.name},
            owner_references=owned_by(pod),
        )
        try:
            return self._store.create(ResourceClaim(metadata=metadata, spec=template.spec.spec))
        except Forbidden:
            self._controllers.quotas.retry(self._wake_pod, key_of(pod))
            return None

    def _wake_pod(self, key: Key) -> None:
        self._agenda.soon(self._sync_pod, key)

    def _reserve(self, pod: Pod) -> None:
        """For a pod that came with its node. A hand-written resource claim lacks its uid, so names decide."""
        own = Consumer("pods", pod.metadata.name, pod.metadata.uid)
        for claim in filter(None, (self._store.get(ResourceClaim, key) for key in claim_keys(pod))):
            if claim.status.allocation and own not in claim.status.reserved_for:
                others = (e for e in claim.status.reserved_for if (e.resource, e.name) != (own.resource, own.name))
                self._store.update(claim, status=replace(claim.status, reserved_for=(*others, own)))

    def _sync_claim(self, key: Key) -> None:
        store = self._store
        if (claim := store.get(ResourceClaim, key)) is None:
            return
        metadata = claim.metadata
        left = tuple(each for each in claim.status.reserved_for if each.uid not in self._done)
        has_lost = left != claim.status.reserved_for
        if not left and DELETE_PROTECTION in metadata.finalizers and (has_lost or metadata.deletion_timestamp):
            claim = store.update(claim, status=ResourceClaimStatus())
            others = tuple(each for each in metadata.finalizers if each != DELETE_PROTECTION)
            resource_claims.set_finalizers(claim, others, store, {})
        elif has_lost:
            store.update(claim, status=replace(claim.status, reserved_for=left))
        elif not left and metadata.controller and metadata.controller.uid in self._done:
            resource_claims.delete(claim, store, self._agenda)


def _is_made_for(claim: ResourceClaim, pod: Pod, entry: str) -> bool:
    owner = claim.metadata.controller
    return bool(owner and owner.uid == pod.metadata.uid and claim.metadata.annotations.get(POD_CLAIM_NAME) == entry)
