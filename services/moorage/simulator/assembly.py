"""A simulated cluster, assembled, and the arrival of the input in it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import get_args

from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.manifests import Manifest
from moorage.model.cluster import Namespace
from moorage.model.controllers import CronJob, TemplateOwner
from moorage.model.errors import BadInput
from moorage.model.meta import Object, ObjectMeta
from moorage.model.pods import Pod
from moorage.model.storage import PersistentVolume, PersistentVolumeClaim
from moorage.rules.api_defaults import ApiDefaults
from moorage.rules.naming import with_name_label
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.nodes import NodeLifecycle
from moorage.simulator.cluster.resource_quotas import Forbidden, Lack, ResourceQuotas
from moorage.simulator.cluster.revisions import Revisions
from moorage.simulator.cluster.storage import PROVISIONED_BY, Storage
from moorage.simulator.cluster.store import Store, key_of
from moorage.simulator.cluster.webhook import Webhook
from moorage.simulator.controllers import Controllers, ownership, start_controllers
from moorage.simulator.controllers.handover import hand_over

# Time 0 when the input has no timestamps. A Monday, at midnight.
DEFAULT_START = datetime(2024, 1, 1, tzinfo=UTC)

_PODS_AND_CONTROLLERS = frozenset({Pod, CronJob, *get_args(TemplateOwner)})


class Cluster:
    """The control plane. It is empty until `submit` or `arrive` is called, so that listeners can be added first."""

    def __init__(
        self,
        manifests: Sequence[Manifest],
        clock: Callable[[], float],
        settings: Settings,
        *,
        repeat_cron_jobs: bool = False,
    ) -> None:
        objects = [manifest.object for manifest in manifests]
        self.agenda = Agenda(max(_timestamps(objects), default=DEFAULT_START).astimezone(UTC), clock)
        dumped_uids = {item.metadata.uid for item in objects if item.metadata.uid}
        self.store = Store(self.agenda, ApiDefaults(objects), Webhook(settings), dumped_uids, settings.adapters)
        self._manifests = manifests
        self._repeat = repeat_cron_jobs
        self.quotas = ResourceQuotas(self.store, self.agenda)
        self.controllers = Controllers(self.store, self.agenda, self.quotas)
        start_controllers(self.controllers, repeat_cron_jobs=repeat_cron_jobs)
        Storage(self.store, self.agenda, dumped_uids)
        revised = any(each.update or each.delete is not None for each in manifests)
        self._revisions = Revisions(self.store, self.agenda) if revised else None

    def submit(self, *, collection_delay: float = 0) -> None:
        """Creates what is there from the start, and puts the rest on the agenda.

        The pods of a deleted node outlast it by `collection_delay` seconds.
        """
        NodeLifecycle(self.store, self.agenda, repeat=self._repeat, collection_delay=collection_delay)
        by_time: defaultdict[float, list[Manifest]] = defaultdict(list)
        for manifest in self._manifests:
            # An object whose deletion is due before its submission is never created.
            if manifest.delete is None or manifest.delete > manifest.submit or manifest.update:
                by_time[manifest.submit].append(manifest)
        self._happen(by_time.pop(0.0, []))
        for seconds, manifests in by_time.items():
            self.agenda.after(seconds, self._happen, manifests)

    def _happen(self, manifests: Sequence[Manifest]) -> None:
        self.arrive([each for each in manifests if not each.update])
        if (revisions := self._revisions) is None:
            return
        for each in manifests:
            try:
                # An update creates a deleted node or queue again, but not a deleted pod or controller.
                if each.update and not revisions.update(each.object) and not self._is_work(each.object):
                    self._create(each.object)
            except BadInput as error:
                raise BadInput(f"{each.source}: {error}") from None
            if each.delete is not None:
                self.agenda.after(max(each.delete - each.submit, 0), revisions.delete, each.object)

    def arrive(self, manifests: Sequence[Manifest]) -> None:
        """Creates them all in one instant: first what pods depend on, then pods and their controllers, oldest first."""
        now = self.agenda.timestamp()
        manifests = sorted(
            manifests,
            key=lambda m: (self._is_work(m.object), m.object.metadata.creation_timestamp or now),
        )
        handover = hand_over([manifest.object for manifest in manifests], self.store.operated)
        self.controllers.operated |= handover.operated
        manifests = [manifest for manifest, item in zip(manifests, handover.objects, strict=True) if item]
        objects = ownership.adopt([item for item in handover.objects if item])
        implied = ownership.missing_replica_sets(objects)
        self.controllers.parents = ownership.parents((*objects, *implied))
        for manifest, item in zip(manifests, objects, strict=True):
            try:
                self._create(item)
            except BadInput as error:
                raise BadInput(f"{manifest.source}: {error}") from None
        for item in implied:
            self._create(item)
        self.agenda.settle()

    def _is_work(self, item: Object) -> bool:
        return type(item) in _PODS_AND_CONTROLLERS or bool(self.store.operated.adapter_of(item))

    def _create(self, item: Object) -> None:
        if isinstance(item, Namespace):
            self._declare_namespace(item.metadata)
            return
        if (namespace := item.metadata.namespace) and not self.store.get(Namespace, ("", namespace)):
            self._declare_namespace(ObjectMeta(name=namespace))
        try:
            self.store.create(item)
        except Forbidden as error:
            # Nobody tries again to make a pod that has no controller.
            self.quotas.lacking.setdefault(item.ref, {})[""] = Lack(1, str(error))

    def _declare_namespace(self, metadata: ObjectMeta) -> None:
        """A namespace exists once something is in it, and takes its labels when its own manifest arrives."""
        namespace = with_name_label(Namespace(metadata=metadata))
        if implicit := self.store.get(Namespace, key_of(namespace)):
            labels = namespace.metadata.labels
            self.store.update(implicit, replace(implicit.metadata, labels=labels, annotations=metadata.annotations))
        else:
            self.store.create(namespace)


def starting_objects(manifests: Sequence[Manifest], settings: Settings) -> list[Object]:
    """The cluster before any scheduling: all is submitted, and controllers have acted, but no time has passed.

    The volume claims and volumes of a dump stay as they were caught, even halfway through being bound.
    """
    manifests = [manifest for manifest in manifests if not manifest.update]
    cluster = Cluster(manifests, lambda: 0.0, settings)
    cluster.arrive(manifests)
    dumped = {manifest.object.metadata.uid: manifest.object for manifest in manifests if manifest.object.metadata.uid}
    objects = []
    for item in cluster.store.everything():
        if not isinstance(item, PersistentVolume | PersistentVolumeClaim):
            objects.append(item)
        elif item.metadata.uid in dumped:
            objects.append(dumped[item.metadata.uid])
        elif _made_for(item) not in dumped:
            objects.append(item)
    return objects


def _made_for(item: PersistentVolume | PersistentVolumeClaim) -> str:
    """The uid of the volume claim that a volume was provisioned for, or of the pod that owns a volume claim."""
    if isinstance(item, PersistentVolume):
        return item.spec.claim_ref.uid if item.spec.claim_ref and PROVISIONED_BY in item.metadata.annotations else ""
    owner = item.metadata.controller
    return owner.uid if owner and owner.kind == "Pod" else ""


def _timestamps(objects: Sequence[Object]) -> Iterator[datetime]:
    """Not deletionTimestamp, which lies in the future."""
    for item in objects:
        if item.metadata.creation_timestamp:
            yield item.metadata.creation_timestamp
        if isinstance(item, Pod) and item.status.start_time:
            yield item.status.start_time
