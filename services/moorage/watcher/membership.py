"""Keeps a pod in the workload and the pod set that it was admitted in, whatever is done to it afterwards.

A running pod can lose its owner or its labels, and be resized. If its workload followed those changes, its queue
would stop being charged for it. Its previous fact says where it belongs, and its stamp does if the log has been lost.
"""

from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.events import facts
from moorage.events.admissions import Admission, Stamp, read_stamp
from moorage.events.shape import derive
from moorage.kinds import names_controller
from moorage.kinds.pod_group import group_id
from moorage.quota.charges import charge_of
from moorage.state.fold import State


def with_membership(
    state: State, pod: facts.Pod, stamped: str | None, before: facts.Pod | None, settings: Settings
) -> facts.Pod:
    """`pod` is the fact as the object alone gives it, and `stamped` is the text of the object's stamp."""
    shape, admission = pod.shape, state.admissions.get(state.workload_id(before or pod))
    # Fast paths: a pod in no queue, and a pod of a queued controller that nothing has happened to.
    if not (admission or stamped or shape.local_queue):
        return pod
    if admission and names_controller(pod, admission.id) and not (shape.terminating or shape.local_queue):
        return pod
    stamp = read_stamp(stamped, pod.id)
    home = (admission.id if admission else stamp.workload if stamp else "") if pod.node else ""
    orphan_of = "" if names_controller(pod, home) or (shape.local_queue and group_id(pod) == home) else home
    if stamp and pod.node and not shape.local_queue and (orphan_of or (shape.terminating and not pod.finished)):
        # Its stamp may be all that is left to say which queue is to be charged for it.
        shape = derive(shape, local_queue=stamp.local_queue, charge=charge_of(shape, settings.queueing))
    if shape.local_queue or orphan_of:
        name = _pod_set_name(pod, stamp, admission, before)
        shape = shape if name == shape.pod_set_name else derive(shape, pod_set_name=name)
    return replace(pod, shape=shape, orphan_of=orphan_of, stamp=stamp if pod.node and shape.local_queue else None)


def _pod_set_name(pod: facts.Pod, stamp: Stamp | None, admission: Admission | None, before: facts.Pod | None) -> str:
    """The first name that it has gone by and that has a grant, or else the one that its present fields give it."""
    own, granted = pod.shape.pod_set_name, admission or stamp
    # Format 1 names a grant without the part that stands for the pod's tolerations.
    names = stamp and stamp.pod_set_name, before and before.shape.pod_set_name, own, own.partition(".")[0]
    with_grants = {grant.pod_set_name for grant in granted.grants} if granted else ()
    return next((name for name in names if name and name in with_grants), own)
