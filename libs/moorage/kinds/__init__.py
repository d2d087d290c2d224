"""What each kind of object means as a workload. Code outside this package treats all kinds alike."""

from moorage.events.admissions import Admission
from moorage.events.facts import Job, Pod
from moorage.events.records import tag
from moorage.kinds.job import DELETED_JOB, JOB
from moorage.kinds.pod_group import GROUP_PREFIX, POD, POD_GROUP
from moorage.kinds.workload import WorkloadKind, WorkloadObject

# The tag on the log of the objects that are workloads themselves, and make their own pods.
CONTROLLER_TAG = tag(Job)


def kind_of(item: WorkloadObject) -> WorkloadKind:
    """The kind of workload that this object stands for. A pod is taken to have joined a queue by its own labels."""
    return JOB if isinstance(item, Job) else POD_GROUP if item.terms.group else POD


def names_controller(pod: Pod, uid: str) -> bool:
    """True if the pod's controller has this uid, and is of a kind that can be a workload."""
    return bool(uid) and pod.controller == uid and pod.shape.owner.startswith(f"{JOB.name}/")


def kind_of_id(id: str, controller: WorkloadObject | None, admission: Admission | None) -> WorkloadKind:
    """The kind of the workload with this id, given the controller and the admission that the log has under it."""
    if controller:
        return kind_of(controller)
    if admission and admission.kind == JOB.name:
        return DELETED_JOB
    return POD_GROUP if id.startswith(GROUP_PREFIX) else POD
