"""The API server's check of new pods and resource claims against ResourceQuotas, and the keeping of their status."""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace

from moorage.events import facts
from moorage.model.admission_control import Event, InvolvedObject
from moorage.model.controllers import Job
from moorage.model.devices import ResourceClaim
from moorage.model.meta import Object, ObjectMeta, Ref, qualified
from moorage.model.pods import Pod
from moorage.model.requests import pod_requests
from moorage.model.resource_quotas import ResourceQuota, ResourceQuotaStatus
from moorage.model.storage import PersistentVolumeClaim
from moorage.rules.resource_quotas import Use, claim_use, footprint, format_use, missing, once_finished, pod_use
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.pods import finished
from moorage.simulator.cluster.store import Key, Store, key_of
from moorage.state.pending.claim_quotas import resource_claim_use
from moorage.watcher.admission_control import resource_quota
from moorage.watcher.devices import wanted_of
from moorage.watcher.storage import volume_claim

Counted = Pod | PersistentVolumeClaim | ResourceClaim


class Forbidden(Exception):
    """A ResourceQuota does not let the pod or resource claim be made. The text is the API server's."""


class Lack(NamedTuple):
    pods: int
    message: str


class ResourceQuotas:
    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._store = store
        self._agenda = agenda
        # By namespace and id.
        self._quotas: defaultdict[str, dict[str, facts.ResourceQuota]] = defaultdict(dict)
        self._used = Counter[tuple[str, str]]()
        self._uses: dict[tuple[type[Object], Key], Use] = {}
        # By namespace, what to call when it may have room, and with what.
        self._retries: defaultdict[str, dict[tuple[Callable[[Key], None], Key], None]] = defaultdict(dict)
        # The pods that could not be made: by their controller, or by the pod itself, and then by node for a DaemonSet.
        self.lacking: dict[Ref, dict[str, Lack]] = {}
        store.check_quota = self._check
        store.listen(ResourceQuota, self._quota_changed)
        store.listen(Pod, self._counted_changed)
        store.listen(PersistentVolumeClaim, self._counted_changed)
        store.listen(ResourceClaim, self._counted_changed)

    def retry(self, wake: Callable[[Key], None], key: Key) -> None:
        """Calls `wake` when the namespace in `key` may have more room."""
        self._retries[key[0]][wake, key] = None

    def refused(self, owner: Object, node: str, lack: Lack, wake: Callable[[Key], None]) -> None:
        """Notes that a controller could not make a pod, and wakes it when its namespace may have more room."""
        metadata = owner.metadata
        self.lacking.setdefault(owner.ref, {})[node] = lack
        self.retry(wake, key_of(owner))
        if not isinstance(owner, Job):
            return
        # This is the only kind of Event that a decision reads.
        message = f'Error creating: pods "{metadata.name}" is forbidden: {lack.message}'
        event = self._store.get(Event, (metadata.namespace, metadata.uid)) or self._store.create(
            Event(
                metadata=ObjectMeta(metadata.uid, namespace=metadata.namespace),
                involved_object=InvolvedObject(metadata.uid),
            )
        )
        self._store.update(event, message=message, last_timestamp=self._agenda.timestamp())

    def _check(self, item: Pod | ResourceClaim) -> None:
        quotas, metadata = self._quotas.get(item.metadata.namespace), item.metadata
        runs = item.spec.node_name if isinstance(item, Pod) else item.status.allocation
        # An object of the input that has a uid, a node or devices was made before the simulation began.
        if not quotas or metadata.uid or (metadata.name and runs):
            return
        use = self._use(item)
        for id, quota in sorted(quotas.items()):
            name = id.partition("/")[2]
            if isinstance(item, Pod) and (names := missing(quota, footprint(item))):
                raise Forbidden(f"failed quota: {name}: must specify {','.join(names)}")
            if over := sorted(key for key in use if key[0] == id and self._used[key] + use[key] > quota.hard[key[1]]):
                hard = {key: quota.hard[key[1]] for key in over}
                columns = {"requested": use, "used": self._used, "limited": hard}
                listed = (
                    f"{title}: {','.join(f'{key[1]}={format_use(key[1], amounts[key])}' for key in over)}"
                    for title, amounts in columns.items()
                )
                raise Forbidden(f"exceeded quota: {name}, {', '.join(listed)}")

    def _quota_changed(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        item = new or old
        assert item
        namespace, id = item.metadata.namespace, qualified(*key_of(item))
        if new:
            self._agenda.soon(self._write_status, id)
        if old and new and old.spec == new.spec:
            return
        self._quotas[namespace].pop(id, None)
        if new and (limits := resource_quota(id, replace(new, status=ResourceQuotaStatus()))):
            self._quotas[namespace][id] = limits
        counted: list[Counted] = [
            *self._store.all(Pod),
            *self._store.all(PersistentVolumeClaim),
            *self._store.all(ResourceClaim),
        ]
        for each in counted:
            if each.metadata.namespace == namespace:
                self._count((type(each), key_of(each)))
        self._release(namespace)

    def _counted_changed(self, old: Counted | None, new: Counted | None) -> None:
        item = new or old
        if item and self._quotas.get(item.metadata.namespace):
            self._count((type(item), key_of(item)))

    def _count(self, which: tuple[type[Counted], Key]) -> None:
        item, old = self._store.get(*which), self._uses.pop(which, {})
        new = self._use(item) if item else {}
        if isinstance(item, Pod) and (deleted := item.metadata.deletion_timestamp):
            # A pod that is stuck on a dead node stops counting one more grace period after its deletion was due.
            end = deleted + timedelta(seconds=item.metadata.deletion_grace_period_seconds or 0)
            if (left := (end - self._agenda.timestamp()).total_seconds()) < 0:
                new = once_finished(new)
            else:
                self._agenda.after(left + 1, self._count, which)
        if new:
            self._uses[which] = new
        if new != old:
            self._used.subtract(old)
            self._used.update(new)
            for id, _ in (*old, *new):
                self._agenda.soon(self._write_status, id)
            if any(new.get(key, 0) < value for key, value in old.items()):
                self._release(which[1][0])

    def _use(self, item: Counted) -> Use:
        quotas = self._quotas[item.metadata.namespace].values()
        if isinstance(item, Pod):
            use = pod_use(quotas, pod_requests(item), footprint(item))
            return once_finished(use) if finished(item) else use
        if isinstance(item, ResourceClaim):
            return resource_claim_use(quotas, wanted_of(item.spec))
        claim = volume_claim("", item)
        return claim_use(quotas, claim.size, claim.storage_class, claim.attributes_class)

    def _release(self, namespace: str) -> None:
        for action, key in self._retries.pop(namespace, ()):
            action(key)

    def _write_status(self, id: str) -> None:
        namespace, _, name = id.partition("/")
        if quota := self._store.get(ResourceQuota, (namespace, name)):
            names = limits.hard if (limits := self._quotas[namespace].get(id)) else ()
            status = ResourceQuotaStatus(
                quota.spec.hard, {each: format_use(each, self._used[id, each]) for each in names}
            )
            if status != quota.status:
                self._store.update(quota, status=status)
