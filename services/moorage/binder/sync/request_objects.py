"""Makes the ProvisioningRequests that admissions wait for, and deletes those that no admission has any more.

A request stays while its workload runs, since the autoscaler may yet revoke its capacity.
"""

from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.reconciler import Reconciler
from moorage.binder.sync.request_manifests import manifests_of
from moorage.events.provisioning import Requested, requested_id
from moorage.events.writes import Announce, CreateObject, DeleteObject, Write, Written
from moorage.model.meta import Ref
from moorage.model.names import SCHEDULER
from moorage.model.provisioning_requests import ProvisioningRequest
from moorage.quota.provisioning import config_of
from moorage.state.fold import State
from moorage.state.lifecycle import Phase, phase_of
from moorage.state.table import Grouping, Table

# An object that was made and has not been seen by then is made again. It may have been deleted before any watch saw it.
_UNSEEN_SECONDS = 30.0
_LONGEST_ERROR = 1024
_NO_CRD = f"the cluster has no ProvisioningRequest CRD of {ProvisioningRequest.api_version}"


class RequestObjects(Reconciler):
    """Its ids are those of the facts `Requested`."""

    def __init__(self, state: State, outbox: Outbox, errors: Table[str]) -> None:
        """`errors` is told, by the id of a workload, why its objects cannot be made."""
        super().__init__(outbox, "bindings")
        self._state = state
        self._errors = errors
        self._admissions, self._requested = state.admissions.follow(), state.requested.follow()
        self._by_workload = Grouping(state.requested, lambda each: each.purpose.workload)
        # The objects of the workloads in the phase Requesting: by workload and id, and then each one's workload.
        self._manifests: dict[str, dict[str, CreateObject]] = {}
        self._workload_of: dict[str, str] = {}

    def advance(self, now: float) -> None:
        self._by_workload.sync()
        changed = self._requested.take()
        self.enqueue(changed)
        workloads = dict.fromkeys(filter(None, map(self._workload_of.get, changed)))
        for id in self._admissions.take() | workloads:
            self.enqueue(each.id for each in self._by_workload.members(id))
            self._plan(id)
        super().advance(now)

    def _plan(self, id: str) -> None:
        state, admission = self._state, self._state.admissions.get(id)
        for key in self._manifests.pop(id, ()):
            del self._workload_of[key]
            self.enqueue([key])
        if not (admission and phase_of(admission) is Phase.REQUESTING):
            if id in self._errors:
                self._errors.put(id, None)
            return
        workload, due = state.workloads[id], dict[str, CreateObject]()
        for name in admission.requests if workload.controller or workload.living else ():
            made = {_id_of(each.object): each for each in manifests_of(state, workload, admission, name)}
            # The autoscaler fails a request whose templates it cannot find, so the request comes after them.
            lacks_templates = any(key not in state.requested for key in list(made)[:-1])
            due |= dict(list(made.items())[:-1]) if lacks_templates else made
        self._manifests[id] = due
        self._workload_of |= dict.fromkeys(due, id)
        self.enqueue(due)

    def _wanted(self, id: str) -> Write | None:
        if fact := self._state.requested.get(id):
            return None if fact.deleting or self._is_in_use(fact) else DeleteObject(fact.object)
        return self._manifests[self._workload_of[id]][id] if id in self._workload_of else None

    def _is_in_use(self, fact: Requested) -> bool:
        admission = self._state.admissions.get(fact.purpose.workload)
        return admission is not None and fact.purpose.request in admission.requests

    def _written(self, id: str, written: Written, now: float) -> None:
        if not (isinstance(written.write, CreateObject) and (workload := self._workload_of.get(id))):
            return
        kind, error = written.write.object.kind, None
        if written.ok:
            self.retries.set(id, now + _UNSEEN_SECONDS)
        elif written.status == 404 and kind == ProvisioningRequest.__name__:
            error = _NO_CRD
            if self._errors.get(workload) != error:
                self._warn_flavors(workload, written.write.object.name, now)
        elif written.is_rejection or written.status == 422:
            error = f"the API server denies its {kind}: {written.message[:_LONGEST_ERROR]}"
        else:
            return
        if error != self._errors.get(workload):
            self._errors.put(workload, error)

    def _warn_flavors(self, workload: str, request: str, now: float) -> None:
        admission = self._state.admissions.get(workload)
        if admission and request in admission.requests:
            flavors = map(self._state.flavors.get, config_of(self._state, admission, request)[0])
            note = f"It has spec.provisioning, but {_NO_CRD}"
            for ref in (each.object for each in flavors if each and each.object):
                self._outbox.events.append(Announce(ref, "Warning", "MissingCRD", "Requesting", note, SCHEDULER, now))


def _id_of(ref: Ref) -> str:
    return requested_id(ref.namespace, ref.name, ref.kind)
