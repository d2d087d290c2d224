"""What a result needs and Kubernetes does not keep: pods that are gone, and when each was admitted."""

from typing import NamedTuple

import msgspec

from moorage.events.decisions import Admission
from moorage.model.names import ADMISSION
from moorage.model.pods import Pod
from moorage.simulator.agenda import Agenda
from moorage.simulator.store import Store


class Admitted(NamedTuple):
    admission: Admission
    at: float


class History:
    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._agenda = agenda
        # By uid, in order of creation: each as it was last seen.
        self.pods: dict[str, Pod] = {}
        self.gone: set[str] = set()
        # The latest of each workload, by uid.
        self.admissions: dict[str, Admitted] = {}
        # Pods that have a node, have been refused one, or are not waiting for one.
        self.judged = 0
        store.listen(Pod, self._pod_changed)

    def note(self, admission: Admission) -> None:
        known = self.admissions.get(admission.id)
        if known is None or known.admission.attempt != admission.attempt:
            self.admissions[admission.id] = Admitted(admission, self._agenda.clock())

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None:
            if old is not None:
                self.gone.add(old.metadata.uid)
            return
        self.pods[new.metadata.uid] = new
        if old is None or not old.spec.node_name:
            self.judged += _judged(new) - (old is not None and _judged(old))
            # The log is read only between instants, so it misses a pod that starts and ends within one.
            if new.spec.node_name and ADMISSION in new.metadata.annotations and (stamp := _stamp(new)):
                self.note(stamp)


def _judged(pod: Pod) -> bool:
    return bool(pod.spec.node_name or pod.status.conditions)


def _stamp(pod: Pod) -> Admission | None:
    """One that came with the input may be unreadable, or copied from another pod."""
    try:
        stamp = msgspec.json.decode(pod.metadata.annotations[ADMISSION], type=Admission)
    except msgspec.DecodeError:
        return None
    return stamp if stamp.id == pod.metadata.uid else None
