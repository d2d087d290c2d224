"""What the API server fills in from other objects, when a pod or a volume claim is created."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec.structs import replace

from moorage.model.affinity import PodAffinity, PodAffinityTerm
from moorage.model.cluster import Namespace
from moorage.model.controllers import Job
from moorage.model.meta import Object, ObjectMeta
from moorage.model.names import BETA_CLASS
from moorage.model.pod_defaults import Limit, LimitRange, PriorityClass, RuntimeClass
from moorage.model.pods import Container, Pod, PodSpec, Resources
from moorage.model.selectors import LabelSelector, Requirement
from moorage.model.storage import PersistentVolumeClaim, StorageClass
from moorage.model.taints import Toleration
from moorage.rules import added_tolerations
from moorage.rules.errors import FieldError, shown
from moorage.rules.field_validation import check_within_limits

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_NO_CLASS = PriorityClass(metadata=ObjectMeta())
_DEFAULT_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{key}", "Exists", effect="NoExecute", toleration_seconds=300)
    for key in ("not-ready", "unreachable")
)
_IS_DEFAULT = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")


class ApiDefaults:
    """An object with a uid has been through an API server, and is left as it is."""

    def __init__(self, objects: Iterable[Object]) -> None:
        self._priorities = {
            name: PriorityClass(metadata=ObjectMeta(name), value=value) for name, value in _SYSTEM_PRIORITIES.items()
        }
        self._runtimes: dict[str, RuntimeClass] = {}
        self._limits: dict[str, list[Limit]] = defaultdict(list)
        self._namespace_tolerations: dict[str, tuple[Toleration, ...]] = {}
        storage: list[ObjectMeta] = []
        # Whether any dumped pod has the toleration for an extended resource that it requests, and whether any lacks it.
        has = lacks = False
        for item in objects:
            match item:
                case Pod():
                    if item.metadata.uid and (wanted := added_tolerations.for_extended_resources(item.spec)):
                        lacks |= bool(added_tolerations.lacking(item.spec.tolerations, wanted))
                        has |= wanted[0] in item.spec.tolerations
                case Namespace():
                    self._namespace_tolerations[item.metadata.name] = added_tolerations.of_namespace(item)
                case PriorityClass():
                    self._priorities[item.metadata.name] = item
                case RuntimeClass():
                    self._runtimes[item.metadata.name] = item
                case LimitRange():
                    self._limits[item.metadata.namespace] += [
                        x for x in item.spec.limits or () if x.type == "Container"
                    ]
                case StorageClass() if any(item.metadata.annotations.get(key) == "true" for key in _IS_DEFAULT):
                    storage.append(item.metadata)
        # Whether the objects come from a cluster that runs ExtendedResourceToleration.
        self._tolerates_resources = has and not lacks
        defaults = [priority for priority in self._priorities.values() if priority.global_default]
        self._default_priority = min(defaults, key=lambda priority: priority.value, default=_NO_CLASS)
        self._storage_class = min(storage, key=_newest_first).name if storage else None
        # By namespace and the id of a spec. The entry holds that spec, so that no other can take its id.
        self._recent: dict[tuple[str, int], tuple[PodSpec, PodSpec, bool]] = {}

    def pod(self, pod: Pod) -> Pod:
        """Raises ValueError, naming the field, where the API server would refuse the pod."""
        if pod.metadata.uid:
            return pod
        namespace = pod.metadata.namespace
        key = namespace, id(pod.spec)
        if key not in self._recent:
            if len(self._recent) >= 4096:
                self._recent.clear()
            spec = self._with_added_tolerations(self._filled_in(pod), namespace)
            self._recent[key] = pod.spec, spec, _has_label_keys(spec)
        _, spec, has_label_keys = self._recent[key]
        return replace(pod, spec=_with_label_keys(spec, pod.metadata.labels) if has_label_keys else spec)

    def predicted(self, pod: Pod) -> Pod:
        """Like `pod`, but it keeps no reference to the pod, and leaves out what optional admission plugins add."""
        spec = self._filled_in(pod)
        return replace(pod, spec=_with_label_keys(spec, pod.metadata.labels) if _has_label_keys(spec) else spec)

    def job(self, job: Job) -> Job:
        """For a simulation, in which the watcher expects no tolerations but those of the template."""
        template = job.spec.template
        spec = self._with_added_tolerations(template.spec, job.metadata.namespace)
        return (
            job
            if spec is template.spec
            else replace(job, spec=replace(job.spec, template=replace(template, spec=spec)))
        )

    def volume_claim(self, claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
        if claim.metadata.uid or claim.spec.storage_class_name is not None:
            return claim
        name = claim.metadata.annotations.get(BETA_CLASS, self._storage_class)
        return replace(claim, spec=replace(claim.spec, storage_class_name=name))

    def _filled_in(self, pod: Pod) -> PodSpec:
        spec = self._with_limits(pod.spec, pod.metadata.namespace)
        return self._with_runtime(_with_tolerations(self._with_priority(spec)))

    def _with_added_tolerations(self, spec: PodSpec, namespace: str) -> PodSpec:
        wanted = self._namespace_tolerations.get(namespace, ())
        if self._tolerates_resources:
            wanted += added_tolerations.for_extended_resources(spec)
        added = added_tolerations.lacking(spec.tolerations, wanted) if wanted else ()
        return replace(spec, tolerations=spec.tolerations + added) if added else spec

    def _with_limits(self, spec: PodSpec, namespace: str) -> PodSpec:
        for limit in self._limits.get(namespace, ()):
            spec = replace(
                spec,
                containers=tuple(_limited(container, limit) for container in spec.containers),
                init_containers=tuple(_limited(container, limit) for container in spec.init_containers),
            )
        return spec

    def _with_priority(self, spec: PodSpec) -> PodSpec:
        name = spec.priority_class_name
        if spec.priority is not None:
            policy = self._priorities.get(name, _NO_CLASS).preemption_policy
            return replace(spec, preemption_policy=spec.preemption_policy or policy)
        if name and name not in self._priorities:
            raise ValueError(f"spec.priorityClassName: there is no PriorityClass {shown(name)}")
        priority = self._priorities[name] if name else self._default_priority
        return replace(
            spec,
            priority=priority.value,
            priority_class_name=priority.metadata.name,
            preemption_policy=spec.preemption_policy or priority.preemption_policy,
        )

    def _with_runtime(self, spec: PodSpec) -> PodSpec:
        name = spec.runtime_class_name
        if name not in self._runtimes:
            if name and not spec.overhead:
                raise ValueError(f"spec.runtimeClassName: there is no RuntimeClass {shown(name)}")
            return spec
        runtime = self._runtimes[name]
        for key, value in runtime.scheduling.node_selector.items():
            if spec.node_selector.get(key, value) != value:
                raise ValueError(f"spec.nodeSelector[{key}]: RuntimeClass {name} requires {shown(value)}")
        return replace(
            spec,
            overhead=spec.overhead or runtime.overhead.pod_fixed,
            node_selector=spec.node_selector | runtime.scheduling.node_selector,
            tolerations=tuple(dict.fromkeys(spec.tolerations + runtime.scheduling.tolerations)),
        )


def _newest_first(metadata: ObjectMeta) -> tuple[float, str]:
    created = metadata.creation_timestamp
    return -created.timestamp() if created else float("-inf"), metadata.name


def _limited(container: Container, limit: Limit) -> Container:
    stated = container.resources
    resources = Resources(requests=limit.default_request | stated.requests, limits=limit.default | stated.limits)
    try:
        check_within_limits(resources)
    except FieldError as error:
        raise ValueError(f"container {shown(container.name)}, with its LimitRange's defaults: {error}") from None
    return replace(container, resources=resources)


def _with_tolerations(spec: PodSpec) -> PodSpec:
    keys = {toleration.key for toleration in spec.tolerations if toleration.effect in ("", "NoExecute")}
    missing = tuple(default for default in _DEFAULT_TOLERATIONS if not keys & {"", default.key})
    return replace(spec, tolerations=spec.tolerations + missing)


def _has_label_keys(spec: PodSpec) -> bool:
    return any(term.match_label_keys or term.mismatch_label_keys for term in spec.affinity.pod_terms) or any(
        constraint.match_label_keys for constraint in spec.topology_spread_constraints
    )


def _with_label_keys(spec: PodSpec, labels: Mapping[str, str]) -> PodSpec:
    def merged(affinity: PodAffinity) -> PodAffinity:
        return PodAffinity(
            required=tuple(_narrowed_term(term, labels) for term in affinity.required),
            preferred=tuple(
                replace(p, pod_affinity_term=_narrowed_term(p.pod_affinity_term, labels)) for p in affinity.preferred
            ),
        )

    old = spec.affinity
    return replace(
        spec,
        affinity=replace(old, pod_affinity=merged(old.pod_affinity), pod_anti_affinity=merged(old.pod_anti_affinity)),
        topology_spread_constraints=tuple(
            replace(each, label_selector=_narrowed(each.label_selector, "In", each.match_label_keys, labels))
            for each in spec.topology_spread_constraints
        ),
    )


def _narrowed_term(term: PodAffinityTerm, labels: Mapping[str, str]) -> PodAffinityTerm:
    selector = _narrowed(term.label_selector, "In", term.match_label_keys, labels)
    return replace(term, label_selector=_narrowed(selector, "NotIn", term.mismatch_label_keys, labels))


def _narrowed(
    selector: LabelSelector | None, operator: Literal["In", "NotIn"], keys: Iterable[str], labels: Mapping[str, str]
) -> LabelSelector | None:
    if selector is None:
        return None
    more = (Requirement(key, operator, (labels[key],)) for key in keys if key in labels)
    return replace(selector, match_expressions=(*selector.match_expressions, *more))
