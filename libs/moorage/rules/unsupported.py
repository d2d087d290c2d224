"""What would change a decision and is not supported. It is refused by name, never ignored."""

from collections.abc import Iterator

from moorage.model.controllers import JOB_CONTROLLER, Job
from moorage.model.devices import DeviceTaintRule, ResourceSlice
from moorage.model.meta import Object, ObjectMeta
from moorage.model.names import queueing_label
from moorage.model.pods import Pod, PodSpec
from moorage.model.profiles import PlacementProfile
from moorage.model.queue_labels import KUEUE_BOOKKEEPING, KUEUE_PARENT, key_used, spellings
from moorage.model.queues import ClusterQueue
from moorage.rules.operators import PodSetReading, Reading
from moorage.rules.pod_limits import MAX_LABELS, limits_passed

LARGEST_GANG = 10_000

_NATIVE_GROUPS = "Kubernetes' own pod groups; use the label moorage.dev/pod-group-name"
# With the feature that each belongs to.
ANNOTATIONS = {
    "pod-group-fast-admission": "admitting a group before its pods exist",
    "pod-group-serving": "groups that never finish",
    "job-completions-equal-parallelism": "completions that follow parallelism",
    "elastic-job": "elastic jobs",
    "prebuilt-workload-name": "prebuilt Workloads",
    "admission-gated-by": "admission gates",
}
_SPELT = frozenset(spellings(*ANNOTATIONS))


def unsupported(item: Object, *, kueue_labels: bool) -> str:
    """Says why `item` is refused, or nothing if it is not. A Job is judged only if it is in a queue."""
    if item.metadata.unreadable:
        return f"Moorage does not support a value that it cannot read: {item.metadata.unreadable}"
    used = [*_features(item, kueue_labels)]
    return f"Moorage does not support {', '.join(dict.fromkeys(used))}" if used else ""


def unsupported_in_operators(reading: Reading, pod_sets: list[PodSetReading], *, kueue_labels: bool) -> str:
    """What an operator's object is refused for, beside what `unsupported` finds in each of its pod sets."""
    used = reading.refused_features
    if key := key_used(reading.item.metadata.annotations, "job-min-parallelism", kueue=kueue_labels):
        used.append(f"the annotation {key} on a {reading.adapter.kind}")
    if sum(each.size for each in pod_sets) > LARGEST_GANG:
        used.append(f"a gang of more than {LARGEST_GANG:,} pods")
    return f"Moorage does not support {', '.join(used)}" if used else ""


def unsupported_devices(item: ResourceSlice) -> str:
    """In a cluster the slice's other devices are still used."""
    names = [
        each.name for each in item.spec.devices or () if each.binding_conditions or each.binding_failure_conditions
    ]
    return f"Moorage does not support bindingConditions, which the device {names[0]} has" if names else ""


def _features(item: Object, kueue: bool) -> Iterator[str]:
    match item:
        case Pod(spec=spec, metadata=metadata):
            yield from _in_pod(metadata, spec)
            if queueing_label(metadata.labels, "queue-name", kueue=kueue):
                yield from _in_metadata(metadata, kueue)
                size = queueing_label(metadata.annotations, "pod-group-total-count", kueue=kueue)
                if size.isdecimal() and float(size) > LARGEST_GANG:
                    yield f"a gang of more than {LARGEST_GANG:,} pods (pod-group-total-count)"
        case Job(spec=job, metadata=metadata) if queueing_label(metadata.labels, "queue-name", kueue=kueue):
            yield from _in_pod(job.template.metadata, job.template.spec)
            if len(metadata.labels) > MAX_LABELS:
                yield f"a Job with more than {MAX_LABELS} labels"
            yield from _in_metadata(metadata, kueue)
            yield from _in_metadata(job.template.metadata, kueue)
            if job.managed_by != JOB_CONTROLLER:
                yield f"a Job that another controller runs (spec.managedBy: {job.managed_by})"
            if job.size > LARGEST_GANG:
                yield f"a gang of more than {LARGEST_GANG:,} pods (spec.parallelism)"
        case PlacementProfile(spec=profile) if profile.pod_spec.get("resourceClaims"):
            yield "spec.podSpec.resourceClaims"
        case DeviceTaintRule():
            yield "the kind DeviceTaintRule"
        case ClusterQueue(spec=queue):
            if any(queue.admission_checks_strategy.values()):
                yield "spec.admissionChecksStrategy (admission checks)"


def _in_pod(metadata: ObjectMeta, spec: PodSpec) -> list[str]:
    used = limits_passed(metadata, spec)
    if spec.scheduling_group is not None:
        used.append(f"spec.schedulingGroup ({_NATIVE_GROUPS})")
    if spec.workload_ref is not None:
        used.append(f"spec.workloadRef ({_NATIVE_GROUPS})")
    return used


def _in_metadata(metadata: ObjectMeta, kueue: bool) -> Iterator[str]:
    kueues_own = KUEUE_BOOKKEEPING if KUEUE_PARENT in metadata.annotations else ()
    if not kueues_own and (key := key_used(metadata.labels, "prebuilt-workload-name", kueue=kueue)):
        yield f"the label {key} (prebuilt Workloads)"
    if _SPELT.isdisjoint(metadata.annotations):
        return
    for name, feature in ANNOTATIONS.items():
        key = key_used(metadata.annotations, name, kueue=kueue)
        if key and name not in kueues_own and metadata.annotations[key] != "false":
            yield f"the annotation {key} ({feature})"
