"""The other objects that a pod's or a Job's fact depends on.

A Namespace's labels decide whether Moorage manages it, and so which pods and Jobs there are in a queue. LimitRanges,
PriorityClasses, RuntimeClasses, PlacementProfiles and the default StorageClass affect the shape of the pods that a Job
has yet to make, and so does a TrainJob's runtime. What is said of Jobs here holds for operators' objects too.
"""

from collections import defaultdict
from collections.abc import Sized
from typing import cast

from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.model.adapters import POD_GROUP_KIND, OperatorObject
from moorage.model.cluster import Namespace
from moorage.model.controllers import Job
from moorage.model.meta import Object, Ref
from moorage.model.names import ADMISSION, queueing_label
from moorage.model.pod_defaults import LimitRange, PriorityClass, RuntimeClass
from moorage.model.pods import Pod
from moorage.model.profiles import PlacementProfile
from moorage.model.storage import StorageClass
from moorage.rules.mutation import is_managed
from moorage.rules.training_runtimes import RUNTIME_KINDS
from moorage.watcher.claim_uses import ClaimUses
from moorage.watcher.job_templates import TemplateShapes

# The API server fills in a new pod's defaults from these kinds. They have no facts of their own.
DEFAULTING: tuple[type[Object], ...] = (PriorityClass, RuntimeClass)
# These kinds affect the shape of a Job's pods.
_SHAPING: tuple[type[Object], ...] = (*DEFAULTING, LimitRange, PlacementProfile, StorageClass, *RUNTIME_KINDS)
Dependent = Pod | Job | OperatorObject
_NO_WORK = (*RUNTIME_KINDS, POD_GROUP_KIND)
DEPENDENCY_KINDS = frozenset({"Namespace", *(kind.__name__ for kind in _SHAPING)})


class Dependencies:
    """Keeps the objects that facts depend on, and the pods and Jobs to project again when one of those changes."""

    def __init__(self, settings: Settings, claims: ClaimUses, jobs: Sized) -> None:
        self._jobs = jobs
        self.claims = claims
        self._managed = settings
        self._unmanaged = replace(
            settings,
            # In a cluster, Kueue's spellings count only in managed namespaces. Offline, which is when
            # `claim_every_pod` is set, they count everywhere.
            kueue_labels=settings.kueue_labels and settings.claim_every_pod,
            queueing=replace(settings.queueing, manage_jobs_without_queue_name=False),
        )
        self._by_namespace: dict[str, Settings] = {}
        # The objects that affect the shape of a Job's pods, by kind and id.
        self._sources: dict[tuple[str, str], Object] = {}
        self._shapes: TemplateShapes | None = None
        # The pods and Jobs whose facts depend on other objects, by namespace and uid.
        self._dependents: defaultdict[str, dict[str, Dependent]] = defaultdict(dict)
        # The namespaces whose dependents are outdated. A cluster-scoped object adds "", which stands for all.
        self._changed: set[str] = set()

    @property
    def shapes(self) -> TemplateShapes:
        if self._shapes is None:
            self._shapes = TemplateShapes(self._sources.values(), self.claims, self._jobs)
        return self._shapes

    def settings(self, namespace: str) -> Settings:
        """The settings for a namespace. They differ by whether Moorage manages it."""
        return self._by_namespace.get(namespace) or self._settings_for(namespace, {})

    def lookup(self, kind: type[OperatorObject], id: str) -> OperatorObject | None:
        return cast("OperatorObject | None", self._sources.get((kind.__name__, id)))

    def see(self, id: str, item: Object, *, owned: bool = False) -> None:
        """`owned` is for a pod or a Job whose fact depends on whether its owner is queued."""
        name = item.metadata.name
        if isinstance(item, Dependent) and not isinstance(item, _NO_WORK):
            if owned or self._depends(item):
                self._dependents[item.metadata.namespace][id] = item
            elif kept := self._dependents.get(item.metadata.namespace):
                kept.pop(id, None)
        elif isinstance(item, Namespace):
            before = self.settings(name)
            self._by_namespace[name] = self._settings_for(name, item.metadata.labels)
            if self._by_namespace[name] is not before:
                self._changed.add(name)
        elif isinstance(item, _SHAPING) and self._sources.get((type(item).__name__, id)) != item:
            self._sources[type(item).__name__, id] = item
            self._defaults_changed(item)

    def forget(self, id: str, ref: Ref) -> None:
        if ref.kind == "Namespace":
            self._by_namespace.pop(id, None)
            if not self._dependents.get(id):
                self._dependents.pop(id, None)
        elif source := self._sources.pop((ref.kind, id), None):
            self._defaults_changed(source)
        elif ref.namespace and (kept := self._dependents.get(ref.namespace)):
            kept.pop(id, None)

    def forget_unlisted(self, kind: type[Object], listed: set[str]) -> None:
        known: list[tuple[str, Object]] = [(id, item) for (_, id), item in self._sources.items()]
        if issubclass(kind, Dependent) and kind not in _NO_WORK:
            known = [entry for kept in self._dependents.values() for entry in kept.items()]
        for id, item in known:
            if type(item) is kind and id not in listed:
                self.forget(id, item.ref)

    def outdate(self, namespace: str) -> None:
        """Something else that the namespace's Jobs depend on has changed."""
        self._changed.add(namespace)

    def take_outdated(self) -> list[Dependent]:
        """The pods and Jobs that must be projected again because of changes since the last call."""
        changed, self._changed = self._changed, set()
        namespaces = self._dependents if "" in changed else sorted(changed)
        return [item for namespace in namespaces for item in self._dependents.get(namespace, {}).values()]

    def _settings_for(self, namespace: str, labels: dict[str, str]) -> Settings:
        return self._managed if is_managed(namespace, labels, self._managed.queueing) else self._unmanaged

    def _depends(self, item: Dependent) -> bool:
        """Whether a change to another object could change its fact.

        That is so for a Job that is, or could be, in a queue. The API server has already given a pod its defaults, so
        a pod depends only on its namespace, and only where that decides whether Kueue's spellings count.
        """
        settings, metadata = self._managed, item.metadata
        if isinstance(item, Pod) and settings.kueue_labels == self._unmanaged.kueue_labels:
            return False
        if queueing_label(metadata.labels, "queue-name", kueue=settings.kueue_labels):
            return True
        unlabelled = settings.queueing.manage_jobs_without_queue_name or ADMISSION in metadata.annotations
        return not isinstance(item, Pod) and unlabelled

    def _defaults_changed(self, source: Object) -> None:
        self._shapes = None
        self._changed.add(source.metadata.namespace)
