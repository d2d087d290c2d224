"""What each kind of object means as a workload. Code outside this package treats all kinds alike."""

from typing import cast

from moorage.events.admissions import Admission
from moorage.events.facts import Job, Pod
from moorage.events.records import tag
from moorage.events.shape import Shape
from moorage.kinds.job import DELETED_JOB, JOB, planned_shapes, templates_key
from moorage.kinds.operated import deleted_kind, operated_kind
from moorage.kinds.pod_group import GROUP_PREFIX, POD, POD_GROUP
from moorage.kinds.workload import WorkloadKind, WorkloadObject

# The tag on the log of the objects that are workloads themselves, and make their own pods.
CONTROLLER_TAG = tag(Job)


def kind_of(item: WorkloadObject) -> WorkloadKind:
    """The kind of workload that this object stands for. A pod is taken to have joined a queue by its own labels."""
    if not isinstance(item, Job):
        return POD_GROUP if item.terms.group else POD
    return operated_kind(item.ref.kind, suspends=bool(item.operated.suspend)) if item.operated else JOB


def names_controller(pod: Pod, uid: str) -> bool:
    """True if the pod's owner references lead to the controller with this id, and not to another kind of object."""
    return bool(uid) and (pod.workload == uid or (pod.controller == uid and pod.shape.owner.startswith(f"{JOB.name}/")))


def planned_shapes_of(item: WorkloadObject) -> tuple[list[Shape], str]:
    """For a controller: the shapes that its templates give, and a key that changes when they do."""
    return planned_shapes(cast(Job, item)), templates_key(cast(Job, item))


def kind_of_id(id: str, controller: WorkloadObject | None, admission: Admission | None) -> WorkloadKind:
    """The kind of the workload with this id, given the controller and the admission that the log has under it."""
    if controller:
        return kind_of(controller)
    if admission and admission.kind not in (POD.name, POD_GROUP.name):
        return DELETED_JOB if admission.kind == JOB.name else deleted_kind(admission.kind)
    return POD_GROUP if id.startswith(GROUP_PREFIX) else POD
