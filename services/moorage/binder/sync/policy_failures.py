"""Remembers how each queue's policies have failed, for the PolicyFailed condition in its status."""

from collections.abc import Iterable

from moorage.model.notifications import PolicyFailed
from moorage.model.policies import PolicyChoice
from moorage.state.fold import State
from moorage.state.policy.guard import described


class PolicyFailureLog:
    """A queueOrder's failure ends when it works again. Others stay until the policies change or the binder restarts."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._orders = state.policy_keys.broken.follow()
        self._queues = state.cluster_queues.follow()
        # By ClusterQueue: the policies that it had when they failed, and the failures by extension point and policy.
        self._failures: dict[str, tuple[object, dict[tuple[str, str], PolicyFailed]]] = {}
        self._changed: dict[str, None] = {}

    def receive(self, failures: Iterable[PolicyFailed]) -> None:
        for failure in failures:
            queue = failure.cluster_queue
            if queue in self._state.cluster_queues:
                known = self._current(queue)
                # Only the first failure is kept. Otherwise a message that names the workload would keep changing.
                known.setdefault((failure.point, failure.policy), failure)
                self._failures[queue] = self._choices(queue), known
                self._changed[queue] = None

    def take_changed(self) -> dict[str, None]:
        for queue in self._queues.take():
            if queue not in self._state.cluster_queues:
                self._failures.pop(queue, None)
        self.receive(self._state.policies.take_failures())
        changed, self._changed = self._changed, {}
        return changed | self._orders.take()

    def condition(self, queue: str) -> dict[str, str] | None:
        failures = list(filter(None, (self._state.policy_keys.broken.get(queue), *self._current(queue).values())))
        if not failures:
            return None
        reason = failures[0].point[0].upper() + failures[0].point[1:]
        return {
            "type": "PolicyFailed",
            "status": "True",
            "reason": reason,
            "message": "; ".join(map(described, failures)),
        }

    def _current(self, queue: str) -> dict[tuple[str, str], PolicyFailed]:
        if queue in self._failures and self._failures[queue][0] != self._choices(queue):
            del self._failures[queue]
        return self._failures[queue][1] if queue in self._failures else {}

    def _choices(self, queue: str) -> tuple[object, list[PolicyChoice | None]]:
        state, fact = self._state, self._state.cluster_queues[queue]
        cohorts = filter(None, map(state.cohorts.get, state.queues.cohorts_above(queue)))
        return (fact.object.uid, fact.spec.policies), [cohort.spec.policies.tenant_order for cohort in cohorts]
