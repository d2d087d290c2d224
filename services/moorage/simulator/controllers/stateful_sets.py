"""StatefulSets."""

from msgspec.structs import replace

from moorage.model.controllers import StatefulSet
from moorage.model.meta import ObjectMeta
from moorage.model.pods import Pod
from moorage.model.storage import ClaimSource, PersistentVolumeClaim, Volume
from moorage.simulator.cluster.pods import disrupted
from moorage.simulator.cluster.store import Key, key_of
from moorage.simulator.controllers.base import Controllers, PodController


class StatefulSets(PodController[StatefulSet]):
    """A pod is ready as soon as it has a node, and is replaced only once its name is free."""

    kind = StatefulSet

    def __init__(self, controllers: Controllers) -> None:
        super().__init__(controllers)
        # How many of a set's first pods need no further look.
        self._settled: dict[Key, int] = {}

    def pod_changed(self, owner: Key, old: Pod | None, new: Pod | None) -> None:
        if new is None or disrupted(old, new):
            self._settled.pop(owner, None)
        if old is not None:
            self.wake(owner)

    def sync(self, owner: StatefulSet) -> None:
        key, spec = key_of(owner), owner.spec
        for position in range(self._settled.get(key, 0), spec.replicas):
            ordinal = spec.ordinals.start + position
            pod_key = (owner.metadata.namespace, f"{owner.metadata.name}-{ordinal}")
            pod = self.store.get(Pod, pod_key)
            if pod and pod.status.phase == "Failed":
                self.store.remove(pod)
                pod = None
            pod = pod or self._make_pod(owner, pod_key[1], ordinal)
            if pod is None:
                return
            ready = pod.spec.node_name and not pod.metadata.deletion_timestamp
            if spec.pod_management_policy == "OrderedReady" and not ready:
                return
            self._settled[key] = position + 1

    def _make_pod(self, owner: StatefulSet, name: str, ordinal: int) -> Pod | None:
        namespace, template = owner.metadata.namespace, owner.spec.template
        volumes = {}
        for claim in owner.spec.volume_claim_templates:
            claim_name = f"{claim.metadata.name}-{name}"
            if self.store.get(PersistentVolumeClaim, (namespace, claim_name)) is None:
                metadata = ObjectMeta(
                    name=claim_name,
                    namespace=namespace,
                    labels=claim.metadata.labels | owner.spec.selector.match_labels,
                    annotations=claim.metadata.annotations,
                )
                self.store.create(PersistentVolumeClaim(metadata=metadata, spec=claim.spec))
            volume = Volume(name=claim.metadata.name, persistent_volume_claim=ClaimSource(claim_name))
            volumes[volume.name] = volume
        if volumes:
            others = (volume for volume in template.spec.volumes if volume.name not in volumes)
            template = replace(template, spec=replace(template.spec, volumes=(*volumes.values(), *others)))
        labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
        lacking = owner.spec.ordinals.start + owner.spec.replicas - ordinal
        return self.controllers.make_pod(owner, template, name=name, labels=labels, lacking=lacking)
