"""Gives a queued pod what its flavor adds, when no controller's template has done so.

The tolerations keep a NoExecute taint from evicting it. An autoscaler needs them too, and the node labels, since it
judges a waiting pod as it is written. Kubernetes lets tolerations be added at any time, but node labels only while the
pod has a scheduling gate, and neither can be taken back.
"""

from moorage.events.admissions import Admission, Grant, stamp_text
from moorage.events.attempts import attempt_text, is_recorded
from moorage.events.facts import Pod
from moorage.events.writes import PatchPod, Ungate
from moorage.model.names import ADMISSION, ATTEMPT, KEEPS_POD
from moorage.model.provisioning_requests import CLASS_NAME, CONSUMES
from moorage.model.selectors import NodeSelector, NodeSelectorTerm, having
from moorage.state.fold import State
from moorage.state.lifecycle import may_run
from moorage.state.needs import mismatch

Admitted = tuple[Admission, Grant]


def admission_of(state: State, pod: Pod) -> Admitted | None:
    """The admission and the grant that a queued pod may be bound under."""
    workload = state.workload_of(pod.id)
    if not (workload and (admission := workload.admission) and may_run(admission)):
        return None
    pod_set = workload.kind.pod_set_of(pod)
    return next(((admission, grant) for grant in admission.grants if grant.pod_set_name == pod_set), None)


def annotations_for(state: State, pod: Pod, admitted: Admitted) -> dict[str, str]:
    """For a pod's Binding. Only that names its ProvisioningRequest, since a pod that waits may yet get another."""
    grant = admitted[1]
    consumed = {CONSUMES: grant.request, CLASS_NAME: grant.provisioning_class} if grant.request else {}
    return _stamped(state, pod, admitted) | consumed


def _stamped(state: State, pod: Pod, admitted: Admitted) -> dict[str, str]:
    """A controller's pod is stamped too, since it may outlive the controller."""
    admission, grant = admitted
    annotations = {ADMISSION: stamp_text(admission, pod.id, pod_set_name=grant.pod_set_name)}
    attempt = None if state.kind_of(admission.id).suspends else state.attempts.get(admission.id)
    if attempt and not is_recorded(attempt, pod.recorded):
        annotations[ATTEMPT] = attempt_text(attempt, pod.id)
    if admission.count > 1 and not pod.kept_as_written:
        # To move one pod of a gang is to stop them all.
        annotations |= KEEPS_POD
    return annotations


def preparation(state: State, pod: Pod, admitted: Admitted | None, *, waits: bool) -> PatchPod | Ungate | None:
    """The next write that the pod needs before it is bound or, if it `waits`, before an autoscaler looks at it."""
    if admitted is None or state.kind_of(admitted[0].id).changes_template:
        return Ungate(pod.ref, pod.version) if pod.own_gate else None
    lacking = tuple(each for each in admitted[1].tolerations if each not in pod.shape.tolerations)
    if lacking or (waits and pod.own_gate and not pod.stamped):
        # The stamp keeps the pod in its pod set, whose name these changes would alter.
        return PatchPod(pod.ref, pod.version, pod.annotated, _stamped(state, pod, admitted), lacking)
    if not pod.own_gate:
        return None
    return _narrowed(state, pod, admitted) if waits else Ungate(pod.ref, pod.version)


def _narrowed(state: State, pod: Pod, admitted: Admitted) -> Ungate:
    """Ties the pod to its flavor's nodes. If it could fall back on other flavors, their nodes are allowed too."""
    admission, grant = admitted
    queue, choices = state.cluster_queues.get(admission.cluster_queue), [grant.node_labels]
    for group in queue.spec.resource_groups if queue else ():
        if any(resource in grant.flavors for resource in group.covered_resources):
            specs = (flavor.spec for each in group.flavors if (flavor := state.flavors.get(each.name)))
            choices += (spec.node_labels for spec in specs if len(group.flavors) > 1 and not mismatch(spec, pod.shape))
    common = {key: value for key, value in grant.node_labels.items() if all(each.get(key) == value for each in choices)}
    # Karpenter tries the terms in order. Kubernetes lets no term be added to those that a pod has.
    terms = tuple(dict.fromkeys(NodeSelectorTerm(having(each)) for each in choices))
    is_narrower = all(each != common for each in choices) and pod.shape.node_affinity.required is None
    return Ungate(pod.ref, pod.version, common, NodeSelector(terms) if is_narrower else None)
