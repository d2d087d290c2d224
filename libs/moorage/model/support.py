"""What would change a decision and is not supported. It is refused by name, never ignored."""

from moorage.model.meta import Object
from moorage.model.names import queueing_label
from moorage.model.pods import Pod
from moorage.model.queues import ClusterQueue, LocalQueue, Preemption, ResourceFlavor

_QUEUEING_LABELS = ("pod-group-name", "priority-class", "max-exec-time-seconds")


def unsupported(item: Object, *, kueue_labels: bool) -> str:
    """Says why `item` is refused, or nothing if it is not."""
    used = [feature for feature, present in _features(item, kueue_labels).items() if present]
    return f"Moorage does not support {', '.join(used)}" if used else ""


def _features(item: Object, kueue_labels: bool) -> dict[str, object]:
    match item:
        case Pod(spec=spec, metadata=metadata):
            features: dict[str, object] = {"spec.resourceClaims": spec.resource_claims}
            if queueing_label(metadata.labels, "queue-name", kueue=kueue_labels):
                for label in _QUEUEING_LABELS:
                    features[f"the label {label}"] = queueing_label(metadata.labels, label, kueue=kueue_labels)
            return features
        case ResourceFlavor(spec=flavor):
            return {
                "spec.topologyName (topology-aware flavors)": flavor.topology_name,
                "spec.autoscaled": flavor.autoscaled,
                # They would have to be written into the pod before it is bound.
                "spec.tolerations": flavor.tolerations,
            }
        case ClusterQueue(spec=queue):
            flavors = [flavor for group in queue.resource_groups for flavor in group.flavors]
            return {
                "spec.admissionChecksStrategy (admission checks)": queue.admission_checks_strategy,
                "spec.admissionScope": queue.admission_scope,
                "spec.cohortName (cohorts)": queue.cohort_name,
                "spec.queueingStrategy: StrictFIFO": queue.queueing_strategy == "StrictFIFO",
                "spec.flavorAssignmentStrategy": queue.flavor_assignment_strategy not in (None, "InOrder"),
                "spec.resourceGroups[].flavors[].priority": any(flavor.priority is not None for flavor in flavors),
                "spec.preemption": queue.preemption != Preemption(),
                "spec.policies": queue.policies,
                "spec.stopPolicy: HoldAndDrain": queue.stop_policy == "HoldAndDrain",
            }
        case LocalQueue(spec=local):
            return {"spec.stopPolicy: HoldAndDrain": local.stop_policy == "HoldAndDrain"}
    return {}
