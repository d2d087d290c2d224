"""How each queue's policies have failed, for its status."""

from collections.abc import Iterable

from moorage.model.notifications import PolicyFailed
from moorage.model.policies import PolicyChoice
from moorage.state.fold import State
from moorage.state.policy.guard import described


class Failures:
    """A queueOrder's ends when it works again. Any other stays until the policies change or the binder restarts."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._orders = state.policy_keys.broken.follow()
        # By ClusterQueue: the policies that it had then, and the failures by extension point and policy.
        self._heard: dict[str, tuple[object, dict[tuple[str, str], PolicyFailed]]] = {}
        self._changed: dict[str, None] = {}

    def hear(self, failures: Iterable[PolicyFailed]) -> None:
        for failure in failures:
            queue = failure.cluster_queue
            if queue in self._state.cluster_queues:
                known = self._standing(queue)
                # The first is kept, or a message that names each workload would rewrite the status without end.
                known.setdefault((failure.point, failure.policy), failure)
                self._heard[queue] = self._choices(queue), known
                self._changed[queue] = None

    def take_changed(self) -> dict[str, None]:
        self.hear(self._state.policies.take_failures())
        changed, self._changed = self._changed, {}
        return changed | self._orders.take()

    def condition(self, queue: str) -> dict[str, str] | None:
        failures = list(filter(None, (self._state.policy_keys.broken.get(queue), *self._standing(queue).values())))
        if not failures:
            return None
        reason = failures[0].point[0].upper() + failures[0].point[1:]
        return {
            "type": "PolicyFailed",
            "status": "True",
            "reason": reason,
            "message": "; ".join(map(described, failures)),
        }

    def _standing(self, queue: str) -> dict[tuple[str, str], PolicyFailed]:
        if queue in self._heard and self._heard[queue][0] != self._choices(queue):
            del self._heard[queue]
        return self._heard[queue][1] if queue in self._heard else {}

    def _choices(self, queue: str) -> tuple[object, list[PolicyChoice | None]]:
        state, fact = self._state, self._state.cluster_queues[queue]
        cohorts = filter(None, map(state.cohorts.get, state.queues.cohorts_above(queue)))
        return (fact.object.uid, fact.spec.policies), [cohort.spec.policies.tenant_order for cohort in cohorts]
