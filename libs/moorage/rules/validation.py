"""Whether a whole object is accepted. The webhook and the manifest loader both ask here, so that they agree.

An object is refused either as invalid (FieldError) or as Unsupported. The rules for single fields are in
`field_validation`, and the webhook adds those that compare an object with its previous version.
"""

from collections.abc import Iterator

from moorage.model.controllers import CronJob, DaemonSet, Job, ReplicaSet, ReplicationController, TemplateOwner
from moorage.model.meta import Json, Object, Path, part_of
from moorage.model.names import queueing_label
from moorage.model.pods import Pod, PodSpec
from moorage.model.profiles import PROFILE, PlacementProfile
from moorage.model.queue_labels import ANNOTATIONS, LABELS, key_used, spellings
from moorage.rules.decoding import decode
from moorage.rules.errors import FieldError, Unsupported, shown
from moorage.rules.field_validation import DNS_SUBDOMAIN, check_reference
from moorage.rules.known_kinds import UNSUPPORTED_KINDS, is_operators
from moorage.rules.naming import Kind, in_namespace
from moorage.rules.queueing_labels import read_terms
from moorage.rules.strategic_merge import merged
from moorage.rules.unsupported import unsupported

_QUEUEING_KEYS = frozenset(spellings(*LABELS, *ANNOTATIONS))
# The keys whose values `read_terms` can refuse. Most queued work has none of them.
_TERM_KEYS = _QUEUEING_KEYS.difference(spellings("queue-name", "priority-class"))
_NOT_INHERITING = frozenset({DaemonSet, ReplicaSet, ReplicationController})
# A profile's podSpec is a patch, so it is checked by applying it to this smallest of pods.
_BARE_POD = {"containers": [{"name": ""}]}


def checked_object(content: Json, kind: type[Kind]) -> Kind:
    """Decodes and checks an object, with Kueue's spellings counting. Raises FieldError or Unsupported."""
    item = in_namespace(decode(content, kind))
    check_object(item)
    return item


def check_object(item: Object) -> None:
    """Raises the first of its `object_faults`, as they are offline."""
    for fault in object_faults(item, kueue=True, offline=True):
        raise fault


def object_faults(item: Object, *, kueue: bool, offline: bool) -> Iterator[FieldError | Unsupported]:
    """Everything that is wrong with a decoded object. What is invalid comes before what is unsupported.

    Offline, Moorage schedules every pod, so each must be supported. In a cluster, a Job or a pod that is in no queue
    may be another scheduler's, and may use any feature.
    """
    # The loader calls this for every pod of a dump, so types are compared directly, which is quicker than isinstance.
    parts = [((), item)] if type(item) is Pod else _with_templates(item)
    for path, part in parts:
        metadata = part.metadata
        unmarked = _QUEUEING_KEYS.isdisjoint(metadata.labels) and _QUEUEING_KEYS.isdisjoint(metadata.annotations)
        if not unmarked and isinstance(part, (Pod, Job)):
            for fault in _queueing_faults(part, kueue=kueue, dumped=offline and bool(metadata.uid)):
                yield fault.under(*path, "metadata")
    if type(item) in _NOT_INHERITING:
        # A ReplicaSet normally repeats its template's labels, and that is no mistake.
        _, template = parts[-1]
        own = {key: value for key, value in item.metadata.labels.items() if not template.metadata.labels.get(key)}
        yield from _queue_label_faults(type(item).__name__, own, kueue=kueue)
    for path, part in reversed(parts):
        judged = offline or queueing_label(part.metadata.labels, "queue-name", kueue=kueue)
        if judged and (reason := unsupported(part, kueue_labels=kueue)):
            yield Unsupported(f"in the pod template, {reason}" if path and isinstance(part, Pod) else reason)
    if type(item) is PlacementProfile:
        yield from _pod_patch_faults(item.spec.pod_spec)


def kind_faults(api_version: str, kind: str, content: Json, *, kueue: bool) -> Iterator[Unsupported]:
    """Why an object of a kind that Moorage does not decode is refused, and not simply passed over."""
    if is_operators(api_version):
        yield from _queue_label_faults(kind, part_of(content, "metadata", "labels"), kueue=kueue)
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
    try:
        least = read_terms(item.metadata, kueue=kueue)["min_count"]
    except ValueError as error:
        yield FieldError(str(error))
        return
    # In a dump of a cluster, partial admission may have lowered a Job's parallelism to its minimum.
    if least and isinstance(item, Job) and not dumped and least >= item.spec.size:
        key = key_used(annotations, "job-min-parallelism", kueue=kueue)
        yield FieldError(f"{key} is {least}, and must be below the Job's pod count, {item.spec.size}", "annotations")


def _queue_label_faults(kind: str, labels: Json, *, kueue: bool) -> Iterator[Unsupported]:
    """For a kind that does not hand its queue label down to its pods, so that the label would do nothing."""
    if key := key_used(labels, "queue-name", kueue=kueue):
        yield Unsupported(f"Moorage does not support the label {key} on a {shown(kind)}; put it on the pod template")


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
