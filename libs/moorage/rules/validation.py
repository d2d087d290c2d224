"""Whether a whole object is accepted. The webhook and the manifest loader both ask here, so that they agree.

An object is refused either as invalid (FieldError) or as Unsupported. The rules for single fields are in
`field_validation`. In a cluster the API server applies those, before the webhook is asked. The webhook has no rule of
its own for a new object, and adds only those that compare an object with its previous version.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import get_args

from msgspec.structs import replace

from moorage.model.adapters import Adapter, OperatorObject
from moorage.model.controllers import CronJob, DaemonSet, Job, ReplicaSet, ReplicationController, TemplateOwner
from moorage.model.devices import ResourceSlice
from moorage.model.meta import Json, Object, ObjectMeta, Path, part_of
from moorage.model.names import ADMISSION, API_VERSION, KUEUE_GROUP, queueing_label
from moorage.model.pods import Pod, PodSpec, PodTemplate
from moorage.model.profiles import PROFILE, PlacementProfile
from moorage.model.queue_labels import ANNOTATIONS, GROUP_KEYS, LABELS, group_of, key_used, spellings, without
from moorage.model.selectors import LabelSelector
from moorage.model.topology import group_problem
from moorage.rules.copied_labels import are_copied, has_its_templates_labels
from moorage.rules.decoding import decode
from moorage.rules.errors import FieldError, Unsupported, described, shown
from moorage.rules.field_validation import DNS_SUBDOMAIN, check_reference
from moorage.rules.known_kinds import UNSUPPORTED_KINDS, is_operators
from moorage.rules.naming import Kind, in_namespace
from moorage.rules.operators import PodSetReading, Reading, as_job
from moorage.rules.pod_groups import marks_of
from moorage.rules.queueing_labels import key_fault, read_terms
from moorage.rules.strategic_merge import merged
from moorage.rules.topology_annotations import check_pod_set, keys_used, read_request
from moorage.rules.training_runtimes import Lookup, MissingRuntime
from moorage.rules.unsupported import LARGEST_GANG, unsupported, unsupported_devices, unsupported_in_operators

_QUEUEING_KEYS = frozenset(spellings(*LABELS, *ANNOTATIONS))
# The keys whose values `read_terms` can refuse. Most queued work has none of them.
_TERM_KEYS = _QUEUEING_KEYS.difference(spellings("queue-name", "priority-class"))
# The kinds on which a misspelt key is a mistake. Others, such as a volume claim, have only copies of a pod's keys.
_MARKABLE = (Pod, CronJob, *get_args(TemplateOwner))
_NOT_INHERITING = frozenset({DaemonSet, ReplicaSet, ReplicationController})
# A profile's podSpec is a patch, so it is checked by applying it to this smallest of pods.
_BARE_POD = {"containers": [{"name": ""}]}


def checked_object(content: Json, kind: type[Kind]) -> Kind:
    """Decodes and checks an object, with Kueue's spellings counting. Raises FieldError or Unsupported."""
    item = in_namespace(decode(content, kind))
    check_object(item)
    return item


def is_accepted(content: Json, kind: type[Object]) -> bool:
    try:
        checked_object(content, kind)
    except (FieldError, Unsupported):
        return False
    return True


def check_object(item: Object) -> None:
    """Raises the first of its `object_faults`, as they are offline."""
    raise_first(item, object_faults(item, kueue=True, offline=True))


def raise_first(item: Object, faults: Iterable[FieldError | Unsupported]) -> None:
    for fault in faults:
        if item.metadata.uid and isinstance(item, (*_MARKABLE, OperatorObject)):
            # Work in a dump is as its cluster holds it. The user can skip it, but can seldom mend it.
            raise Unsupported(str(fault))
        raise fault


def object_faults(item: Object, *, kueue: bool, offline: bool) -> Iterator[FieldError | Unsupported]:
    """Everything that is wrong with a decoded object. What is invalid comes before what is unsupported.

    Offline, Moorage schedules every pod, so each must be supported. In a cluster, a Job or a pod that is in no queue
    may be another scheduler's, and may use any feature.
    """
    # The loader calls this for every pod of a dump, so types are compared directly, which is quicker than isinstance.
    parts: list[tuple[Path, Object]] = [((), item)] if type(item) is Pod else _with_templates(item)
    for path, part in parts:
        metadata = part.metadata
        if isinstance(part, _MARKABLE) or part.api_version == API_VERSION:
            yield from _key_faults(metadata, path, kueue=kueue)
        unmarked = _QUEUEING_KEYS.isdisjoint(metadata.labels) and _QUEUEING_KEYS.isdisjoint(metadata.annotations)
        if not unmarked and isinstance(part, (Pod, Job)):
            for fault in _queueing_faults(part, kueue=kueue, dumped=offline and bool(metadata.uid)):
                yield fault.under(*path, "metadata")
    yield from _topology_faults(parts, kueue=kueue, dumped=offline and bool(item.metadata.uid))
    if type(item) in _NOT_INHERITING:
        # A ReplicaSet normally repeats its template's labels, and that is no mistake.
        _, template = parts[-1]
        own = {key: value for key, value in item.metadata.labels.items() if not template.metadata.labels.get(key)}
        yield from _queue_label_faults(
            type(item).__name__, own, owned=bool(item.metadata.owner_references), kueue=kueue
        )
    for path, part in reversed(parts):
        judged = offline or queueing_label(part.metadata.labels, "queue-name", kueue=kueue)
        if judged and (reason := unsupported(part, kueue_labels=kueue)):
            yield Unsupported(f"in the pod template, {reason}" if path and isinstance(part, Pod) else reason)
    if type(item) is ResourceSlice and (reason := unsupported_devices(item)):
        yield Unsupported(reason)
    if type(item) is PlacementProfile:
        yield from _pod_patch_faults(item.spec.pod_spec)


def operator_faults(
    adapter: Adapter, item: OperatorObject, *, kueue: bool, offline: bool, lookup: Lookup = lambda kind, name: None
) -> Iterator[FieldError | Unsupported]:
    """Like `object_faults`, for an object of a kind that has an adapter. Each pod set is judged as a Job would be.

    A TrainJob's pod sets are judged only if `lookup` finds its runtime, which may be made after it.
    """
    metadata, reading = item.metadata, Reading(adapter, item, lookup)
    queued = bool(queueing_label(metadata.labels, "queue-name", kueue=kueue))
    if not (queued or offline):
        yield from _key_faults(metadata, (), kueue=kueue)
        return
    pod_sets: list[PodSetReading] = []
    faults: list[FieldError | Unsupported] = []
    try:
        pod_sets = reading.pod_sets((reading.replicas or 1) - 1)
    except MissingRuntime:
        pass
    except FieldError as error:
        # It may lack templates because of what it is refused for, as a RayJob on an existing cluster does.
        faults += [error] if queued and not reading.refused_features else []
    # This annotation is refused below, and must not be compared with a Job's size first.
    own = replace(metadata, annotations=without(metadata.annotations, "job-min-parallelism"))
    faults += object_faults(replace(as_job(reading, None), metadata=own), kueue=kueue, offline=offline)
    for pod_set in pod_sets:
        try:
            template = template_of(pod_set)
            job = as_job(reading, pod_set)
        except FieldError as error:
            faults.append(error)
            continue
        job = replace(
            job, metadata=own, spec=replace(job.spec, template=template, parallelism=min(pod_set.size, LARGEST_GANG))
        )
        for fault in object_faults(job, kueue=kueue, offline=offline):
            if isinstance(fault, FieldError) and fault.path[:2] == ("spec", "template"):
                fault.path = pod_set.path + fault.path[2:]
            faults.append(fault)
    if queued and not faults:
        requests = (read_request(template_of(each).metadata.annotations, kueue=kueue) for each in pod_sets)
        if problem := group_problem([(request, each.size) for request, each in zip(requests, pod_sets, strict=True)]):
            faults.append(FieldError(problem, "spec"))
    if queued and (reason := unsupported_in_operators(reading, pod_sets, kueue_labels=kueue)):
        faults.append(Unsupported(reason))
    # What is wrong with the object's own metadata has been found once for each pod set.
    yield from sorted({str(each): each for each in faults}.values(), key=lambda each: isinstance(each, Unsupported))


def template_of(pod_set: PodSetReading) -> PodTemplate:
    """Checked, and with its defaults. Raises FieldError."""
    try:
        return decode(pod_set.template, PodTemplate)
    except FieldError as error:
        raise error.under(*pod_set.path) from None


def pod_group_faults(item: OperatorObject, *, kueue: bool) -> Iterator[FieldError | Unsupported]:
    """For a PodGroup of scheduling.x-k8s.io. It is judged by what it would make of its pods."""
    yield from _key_faults(item.metadata, (), kueue=kueue)
    if (marks := marks_of(item, kueue=kueue)) is None:
        return
    if type(least := item.spec.get("minMember", 1)) is not int or not 0 <= least < 2**31:
        yield FieldError(f"expected a whole number that is not negative, got {described(least)}", "spec", "minMember")
    else:
        yield from object_faults(Pod(metadata=marks, spec=PodSpec(())), kueue=kueue, offline=False)


def _key_faults(metadata: ObjectMeta, path: Path, *, kueue: bool) -> Iterator[FieldError]:
    for field, entries in (("labels", metadata.labels), ("annotations", metadata.annotations)):
        for key in entries:
            if problem := key_fault(key, field, kueue=kueue):
                yield FieldError(problem, *path, "metadata", field, key)


def usable_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """A pod's labels, less each that would have it refused if it had no annotation. So it is left in no group."""
    return {key: value for key, value in labels.items() if _is_usable(key, str(value or ""))}


@lru_cache(maxsize=4096)
def _is_usable(key: str, value: str) -> bool:
    # Some labels are judged only on a pod that is in a queue.
    labels = {f"{KUEUE_GROUP}/queue-name": "any", key: value}
    return is_accepted({"metadata": {"name": "any", "labels": labels}, "spec": _BARE_POD}, Pod)


def kind_faults(api_version: str, kind: str, content: Json, *, kueue: bool) -> Iterator[Unsupported]:
    """Why an object of a kind that Moorage does not decode is refused, and not simply passed over."""
    if is_operators(api_version):
        metadata = part_of(content, "metadata")
        owned = bool(metadata.get("ownerReferences"))
        yield from _queue_label_faults(kind, part_of(metadata, "labels"), owned=owned, kueue=kueue)
    elif kind in UNSUPPORTED_KINDS:
        yield Unsupported(f"Moorage does not support the kind {kind}")


def _with_templates(item: Object, path: Path = ()) -> list[tuple[Path, Object]]:
    """The object, and then the Job and the pod that its templates describe, each with its path."""
    if isinstance(item, CronJob):
        job = Job(metadata=item.spec.job_template.metadata, spec=item.spec.job_template.spec)
        return [(path, item), *_with_templates(job, ("spec", "jobTemplate"))]
    if isinstance(item, TemplateOwner):
        pod = Pod(metadata=item.spec.template.metadata, spec=item.spec.template.spec)
        return [(path, item), ((*path, "spec", "template"), pod)]
    return [(path, item)]


def _topology_faults(parts: Sequence[tuple[Path, Object]], *, kueue: bool, dumped: bool) -> Iterator[FieldError]:
    """Faults in what queued work asks of topology. Only a pod or a pod template may ask."""
    if not any(part.metadata.annotations for _, part in parts):
        return
    if not any(queueing_label(part.metadata.labels, "queue-name", kueue=kueue) for _, part in parts):
        return
    job = next((part for _, part in parts if isinstance(part, Job)), None)
    is_one_pod_set = job is not None and not group_of(job.spec.template.metadata, kueue=kueue)
    # Partial admission may have lowered the parallelism of a Job that has been started.
    pods = job.spec.size if job and is_one_pod_set and not (dumped or ADMISSION in job.metadata.annotations) else 0
    if job and job.spec.selector == LabelSelector():
        # It stands for one pod set of an operator's object, and its completions give the size. See `operator_faults`.
        pods, is_one_pod_set = job.spec.completions or 0, False
    for path, part in parts:
        annotations = part.metadata.annotations
        if isinstance(part, Pod):
            try:
                check_pod_set(annotations, pods, kueue=kueue, alone=is_one_pod_set)
            except ValueError as error:
                yield FieldError(str(error), *path, "metadata", "annotations")
        elif isinstance(part, _MARKABLE):
            for key in keys_used(annotations, kueue=kueue).values():
                yield FieldError(
                    f"{key} does nothing here; put it on the pod template", *path, "metadata", "annotations"
                )


def _queueing_faults(item: Job | Pod, *, kueue: bool, dumped: bool) -> Iterator[FieldError]:
    """Faults in the values of the queueing labels and annotations. Their paths start below `metadata`."""
    labels, annotations = item.metadata.labels, item.metadata.annotations
    if queue := key_used(labels, "queue-name", kueue=kueue):
        for key in (queue, key_used(labels, "priority-class", kueue=kueue)):
            if key and not DNS_SUBDOMAIN.fullmatch(labels[key]):
                problem = f"{key} must be a name of small letters, digits, '-' and '.', not {labels[key]!r}"
                yield FieldError(problem, "labels")
    if _TERM_KEYS.isdisjoint(labels) and _TERM_KEYS.isdisjoint(annotations):
        return
    if isinstance(item, Job) and group_of(item.spec.template.metadata, kueue=kueue) and has_its_templates_labels(item):
        # The group's label is a copy. It is checked on the template, where its annotation is.
        labels, annotations = (without(entries, *GROUP_KEYS) for entries in (labels, annotations))
    try:
        least = read_terms(ObjectMeta(labels=labels, annotations=annotations), kueue=kueue)["min_count"]
    except ValueError as error:
        yield FieldError(str(error))
        return
    # In a dump of a cluster, partial admission may have lowered a Job's parallelism to its minimum.
    if least and isinstance(item, Job) and not dumped and least >= item.spec.size:
        key = key_used(annotations, "job-min-parallelism", kueue=kueue)
        yield FieldError(f"{key} is {least}, and must be below the Job's pod count, {item.spec.size}", "annotations")


def _queue_label_faults(kind: str, labels: Json, *, owned: bool, kueue: bool) -> Iterator[Unsupported]:
    """For a kind that does not hand its queue label down to its pods, so that the label would do nothing."""
    if (key := key_used(labels, "queue-name", kueue=kueue)) and not are_copied(labels, owned=owned):
        article = "an" if kind.startswith(tuple("AEIO")) else "a"
        yield Unsupported(
            f"Moorage does not support the label {key} on {article} {shown(kind)}; put it on the pod template"
        )


def _pod_patch_faults(patch: Json) -> Iterator[FieldError]:
    try:
        if patch.get("ephemeralContainers"):
            raise FieldError("cannot be set when a pod is created", "ephemeralContainers")
        check_reference(decode(merged(_BARE_POD, patch), PodSpec).node_name, "nodeName")
    except FieldError as error:
        yield error.under("spec", "podSpec")


def misplaced_annotation(owner: Json) -> Iterator[str]:
    """A warning for a Job, a Deployment or the like that names profiles on itself and not on its pod template."""
    job = part_of(owner, "spec", "jobTemplate")
    template = part_of(job or owner, "spec", "template")
    own, jobs, pods = (PROFILE in part_of(each, "metadata", "annotations") for each in (owner, job, template))
    if template and (own or jobs) and not pods:
        yield f"the annotation {PROFILE} does nothing here; put it on the pod template"
