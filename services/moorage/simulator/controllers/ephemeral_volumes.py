"""The volume claims of generic ephemeral volumes, which come and go with their pods."""

from collections.abc import Iterator

from moorage.model.meta import ObjectMeta
from moorage.model.pods import Pod
from moorage.model.storage import ClaimTemplate, PersistentVolumeClaim, StorageClass
from moorage.rules.api_defaults import ApiDefaults
from moorage.simulator.cluster.pods import active
from moorage.simulator.cluster.store import Key, Store
from moorage.simulator.controllers.base import owned_by


class EphemeralVolumes:
    def __init__(self, store: Store) -> None:
        self._store = store
        store.listen(Pod, self._pod_changed)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None and new and new.spec.volumes and active(new):
            for key, template in _volume_claims(new):
                if self._store.get(PersistentVolumeClaim, key) is None:
                    metadata = ObjectMeta(
                        namespace=key[0],
                        name=key[1],
                        labels=template.metadata.labels,
                        annotations=template.metadata.annotations,
                        owner_references=owned_by(new),
                    )
                    made = PersistentVolumeClaim(metadata=metadata, spec=template.spec)
                    # The store's own default is one class for the whole input, but a Job is planned with today's.
                    self._store.create(ApiDefaults(self._store.all(StorageClass)).volume_claim(made))
        elif new is None and old:
            for key, _ in _volume_claims(old):
                claim = self._store.get(PersistentVolumeClaim, key)
                if claim and (owner := claim.metadata.controller) and owner.uid == old.metadata.uid:
                    self._store.remove(claim)


def _volume_claims(pod: Pod) -> Iterator[tuple[Key, ClaimTemplate]]:
    for volume in pod.spec.volumes:
        if volume.ephemeral:
            yield (pod.metadata.namespace, f"{pod.metadata.name}-{volume.name}"), volume.ephemeral.volume_claim_template
