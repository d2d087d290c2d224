"""Acts on an autoscaler's answers to an admission's ProvisioningRequests. `sync.request_objects` makes them."""

from collections.abc import Iterator

from msgspec.structs import replace

from moorage.binder.timers import doubled
from moorage.binder.transaction import Transaction
from moorage.events.admissions import CAPACITY_REVOKED, RETRIED_TOO_OFTEN, Admission, Grant
from moorage.events.provisioning import Requested, requested_id
from moorage.kinds.workload import Workload
from moorage.model.provisioning_requests import ACCEPTED, EXPIRED, FAILED, PROVISIONED, REVOKED
from moorage.quota.provisioning import config_of
from moorage.rules.field_validation import LABEL_WORD
from moorage.state import lifecycle
from moorage.state.fold import State
from moorage.state.lifecycle import Deadline, Phase
from moorage.state.needs import mismatch
from moorage.state.table import Table

_REASON = "ProvisioningFailed"


class NodeRequests:
    def __init__(self, state: State, txn: Transaction) -> None:
        self._state = state
        self._txn = txn
        # By the id of a workload, why the API server does not let its requests be made.
        self.errors = Table[str]()
        self._errors = self.errors.follow()
        self._requested = state.requested.follow()

    def take_answered(self) -> dict[str, None]:
        """The workloads with news of their requests."""
        facts = filter(None, map(self._state.requested.get, self._requested.take()))
        return dict.fromkeys(each.purpose.workload for each in facts) | self._errors.take()

    def advance(self, workload: Workload, admission: Admission, now: float) -> Admission | Deadline:
        """The admission, started if all its requests are provisioned. Or else why it must be evicted."""
        if not (admission.requests and workload.kind.expects_pods(workload)):
            return admission
        phase = lifecycle.phase_of(admission)
        answers = {name: self._answer(admission, name) for name in admission.requests}
        for name, answer in answers.items():
            conditions = answer.conditions if answer else {}
            if FAILED in conditions:
                return self._retry(workload, admission, name, f"failed: {conditions[FAILED]}", now)
            if REVOKED in conditions:
                return self._revoke(workload, admission, name, conditions[REVOKED])
            if EXPIRED in conditions and phase is Phase.REQUESTING:
                return self._retry(workload, admission, name, f"lost its booking: {conditions[EXPIRED]}", now)
        if phase is Phase.REQUESTING:
            return self._started(workload, admission, answers, now)
        if phase is Phase.PROVISIONING and (late := lifecycle.nodes_deadline(self._state, admission)):
            what = "was provisioned, but the pods did not fit in time"
            return self._retry(workload, admission, admission.requests[0], what, now) if late.at <= now else admission
        if (attempt := self._txn.attempt(workload.id)).failed_requests and phase is Phase.RUNNING:
            self._txn.put(replace(attempt, failed_requests=0, request_failure=""))
        return admission

    def _answer(self, admission: Admission, name: str) -> Requested | None:
        fact = self._state.requested.get(requested_id(admission.namespace, name))
        return fact if fact and fact.purpose.workload == admission.id else None

    def _started(
        self, workload: Workload, admission: Admission, answers: dict[str, Requested | None], now: float
    ) -> Admission | Deadline:
        details: dict[str, dict[str, str]] = {}
        for name, answer in answers.items():
            if not (answer and PROVISIONED in answer.conditions):
                said = answer.progress or answer.conditions.get(ACCEPTED) if answer else self.errors.get(admission.id)
                return lifecycle.awaiting_nodes(admission, f"ProvisioningRequest {name}{f': {said}' if said else ''}")
            details[name] = answer.details
        grants = []
        for grant in admission.grants:
            narrowed = self._narrowed(admission, grant, details[grant.request]) if grant.request else grant
            if isinstance(narrowed, str):
                return self._retry(workload, admission, grant.request, narrowed, now)
            grants.append(narrowed)
        return lifecycle.with_nodes_provided(replace(admission, grants=tuple(grants)), now)

    def _narrowed(self, admission: Admission, grant: Grant, details: dict[str, str]) -> Grant | str:
        """The grant with the node labels that its flavor takes from the request's details, or why that cannot be."""
        labels = dict(grant.node_labels)
        for update in config_of(self._state, admission, grant.request)[1].pod_set_updates.node_selector:
            if (value := details.get(update.value_from_provisioning_class_detail)) is None:
                continue
            if (value and not LABEL_WORD.fullmatch(value)) or labels.setdefault(update.key, value) != value:
                return f"gave {value[:80]!r}, which cannot be the value of the node selector {update.key}"
        return replace(grant, node_labels=labels)

    def _retry(self, workload: Workload, admission: Admission, name: str, what: str, now: float) -> Deadline:
        """Its quota is free while it backs off."""
        flavors, config = config_of(self._state, admission, name)
        attempt, retries = self._txn.attempt(workload.id), config.retry_strategy
        failed, message = attempt.failed_requests, f"ProvisioningRequest {name} {what}"
        if failed < retries.backoff_limit_count:
            pause = doubled(retries.backoff_base_seconds, failed, retries.backoff_max_seconds)
            retried = replace(attempt, failed_requests=failed + 1, request_failure=message)
            self._txn.put(replace(retried, not_before=now + pause if pause else 0.0))
            return Deadline(0.0, _REASON, message)
        message = f"{message}; it has asked {failed + 1} time{'s' * bool(failed)}"
        if workload.kind.suspends and not any(self._alternatives(admission, (*attempt.timed_out, *flavors), name)):
            return Deadline(0.0, RETRIED_TOO_OFTEN, message)
        return self._move_on(workload, flavors, message)

    def _revoke(self, workload: Workload, admission: Admission, name: str, why: str) -> Deadline:
        message = f"ProvisioningRequest {name} had its capacity revoked: {why}"
        if workload.kind.suspends:
            return Deadline(0.0, CAPACITY_REVOKED, message)
        return self._move_on(workload, config_of(self._state, admission, name)[0], message)

    def _move_on(self, workload: Workload, flavors: list[str], message: str) -> Deadline:
        """From now on it is given these flavors only on nodes that exist."""
        attempt = self._txn.attempt(workload.id)
        timed_out = tuple(dict.fromkeys((*attempt.timed_out, *flavors)))
        self._txn.put(replace(attempt, failed_requests=0, request_failure="", timed_out=timed_out))
        return Deadline(0.0, _REASON, message)

    def _alternatives(self, admission: Admission, spent: tuple[str, ...], request: str) -> Iterator[str]:
        """The flavors that the request's pods could have in place of those that are spent."""
        state = self._state
        queue = state.cluster_queues.get(admission.cluster_queue)
        for grant, slots in zip(admission.grants, admission.slots, strict=False):
            for group in queue.spec.resource_groups if queue and grant.request == request else ():
                if any(grant.flavors.get(resource) in spent for resource in group.covered_resources):
                    others = (state.flavors.get(each.name) for each in group.flavors if each.name not in spent)
                    yield from (each.id for each in others if each and not mismatch(each.spec, slots.shape))
