"""An autoscaler that answers ProvisioningRequests. It adds no node: those come when the input says so."""

from collections import Counter
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events.admissions import Grant
from moorage.events.observations import Gone, Observation, Seen
from moorage.events.work import Plan
from moorage.kinds.workload import PodSet
from moorage.model import storage
from moorage.model.cluster import Namespace, Node
from moorage.model.meta import Object
from moorage.model.pods import Condition, Pod
from moorage.model.provisioning_requests import ACCEPTED, CONSUMES, PROVISIONED, PodTemplate, ProvisioningRequest
from moorage.quota.steps import OutOfSteps
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.pods import finished
from moorage.simulator.cluster.store import Key, Store, key_of
from moorage.solver.gang import Gang
from moorage.solver.node_search import fit
from moorage.solver.queued import steps_for
from moorage.state.fold import State
from moorage.state.pending_workload import DefaultSortKey, NodeSortKey, PendingWorkload
from moorage.watcher.core import Watcher, whole_cluster
from moorage.watcher.pods import shape_of

# What it knows of the cluster.
_READ: tuple[type[Object], ...] = (
    Namespace,
    Node,
    Pod,
    storage.PersistentVolumeClaim,
    storage.PersistentVolume,
    storage.StorageClass,
)
_WAITS = Condition(ACCEPTED, "True", ACCEPTED, "its pods do not fit the nodes that have appeared")
_FITS = Condition(PROVISIONED, "True", PROVISIONED, "its pods fit")


class Autoscaler:
    """A request is provisioned once its pods would fit beside the pods that run, and those that earlier ones booked."""

    def __init__(self, store: Store, agenda: Agenda, settings: Settings) -> None:
        self._store = store
        self._agenda = agenda
        self._settings = settings
        # It is made for the first request, so that a simulation without any does not read every pod twice.
        self._view: _View | None = None
        # The requests that wait, and those that have room booked, both oldest first.
        self._waiting: dict[Key, None] = {}
        self._booked: dict[Key, None] = {}
        # How many pods that consume each request have been bound.
        self._consumed = Counter[Key]()
        store.listen(ProvisioningRequest, self._request_changed)

    def answer(self, request: ProvisioningRequest, *conditions: Condition) -> None:
        if (status := {"conditions": msgspec.to_builtins(list(conditions))}) != request.status:
            self._store.update(request, status=status)

    def _request_changed(self, old: ProvisioningRequest | None, new: ProvisioningRequest | None) -> None:
        if self._view is None:
            self._view = _View(self._store, self._settings)
            for kind in _READ:
                self._store.listen(kind, self._cluster_changed)
        if new and not old:
            self._waiting[key_of(new)] = None
        elif old and not new:
            for by_request in (self._waiting, self._booked, self._consumed):
                by_request.pop(key_of(old), None)
        if not (old and new):
            self._agenda.soon(self._review, self._view)

    def _cluster_changed(self, old: Object | None, new: Object | None) -> None:
        assert self._view
        self._view.note(old, new)
        if isinstance(new, Pod) and not (new.spec.node_name and finished(new)):
            is_newly_bound = new.spec.node_name and not (isinstance(old, Pod) and old.spec.node_name)
            key = new.metadata.namespace, new.metadata.annotations.get(CONSUMES, "")
            if not (is_newly_bound and key in self._booked):
                return
            self._consumed[key] += 1
        if self._waiting:
            self._agenda.soon(self._review, self._view)

    def _review(self, view: "_View") -> None:
        view.sync()
        gangs = []
        for key in (*self._booked, *self._waiting):
            request = self._store.get(ProvisioningRequest, key)
            assert request
            gangs.append(gang := view.gang_of(request))
            if key in self._waiting:
                self._judge(request, fits=_place(gang))
            elif self._consumed[key] >= len(gang.pods):
                del self._booked[key]
            else:
                _place(gang)
        for gang in reversed(gangs):
            gang.clear()

    def _judge(self, request: ProvisioningRequest, *, fits: bool) -> None:
        if fits:
            self._booked[key_of(request)] = self._waiting.pop(key_of(request))
        self.answer(request, _FITS if fits else _WAITS)


def _place(gang: Gang) -> bool:
    with suppress(OutOfSteps):
        if gang.pods and fit(gang, steps_for(gang, 0)):
            return True
    gang.clear()
    return False


class _View:
    """The cluster as a scheduler's filters need it. An autoscaler has no access to Moorage's log."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings = replace(settings, claim_every_pod=True)
        self._state = State(settings.policies)
        self._watcher = Watcher(self._state, settings, 0)
        self._placer = placer_for(self._state, settings, 0)
        self._unread: list[Observation] = whole_cluster(Seen(item) for kind in _READ for item in store.all(kind))

    def note(self, old: Object | None, new: Object | None) -> None:
        if item := new or old:
            self._unread.append(Seen(item) if new else Gone(item.ref))

    def sync(self) -> None:
        unread, self._unread = self._unread, []
        for record in self._watcher.step(0.0, unread).records:
            self._state.apply(self._state.offset + 1, record)
        self._placer.cluster.sync()

    def gang_of(self, request: ProvisioningRequest) -> Gang:
        """It has no pods if a template is missing."""
        namespace, id, pod_sets = request.metadata.namespace, request.metadata.uid, list[PodSet]()
        for each in request.spec["podSets"]:
            if (found := self._store.get(PodTemplate, (namespace, each["podTemplateRef"]["name"]))) is None:
                pod_sets.clear()
                break
            pod = Pod(metadata=replace(found.template.metadata, namespace=namespace), spec=found.template.spec)
            pod_sets.append(PodSet(shape_of(pod, self._settings), each["count"]))
        order = NodeSortKey(0, DefaultSortKey(0, 0.0, 0, id))
        workload = PendingWorkload(id, request.metadata.name, id, id, tuple(pod_sets), order, id, 0, False)
        grants = tuple(Grant(str(index), each.size, {}, {}) for index, each in enumerate(pod_sets))
        return Gang(self._placer, workload, Plan("", ()), grants)
