"""The fields of a queue's status that tell of budgets and decayed usage, and the copy that outlasts the log."""

from heapq import nlargest
from typing import Any

from msgspec import to_builtins

from moorage.binder.timers import Timers
from moorage.events.accounts import Account, Consumed, consumer, copy_text
from moorage.events.audit import from_milliseconds
from moorage.model.quantity import amount
from moorage.quota.budgets.balances import Balances
from moorage.quota.budgets.reports import budget_reports
from moorage.state.budgets.in_force import applied_to
from moorage.state.budgets.spending import rate
from moorage.state.fold import State
from moorage.state.policy.decay import decayed_usage, used_at, weighted_usage
from moorage.state.table import Grouping

# While work runs, `spent` is written again when it has moved by this part of the budget, but no more often than this.
_WORTH_TELLING, _LEAST_MILLISECONDS = 100, 60_000
# Tenants can make up any number of LocalQueues and label values, so only the heaviest users of a queue are copied.
_MOST_CONSUMERS = 2000


class AccountStatus:
    """Keys are KIND/ID."""

    def __init__(self, state: State, balances: Balances) -> None:
        self._state = state
        self._balances = balances
        self._changed, self._consumed = balances.changed.follow(), state.consumed.follow()
        self._edits, self._samples = state.queue_budgets.follow(), state.samples.follow()
        self._by_queue = Grouping(state.accounts, lambda account: account.cluster_queue or None)
        # By key, the budgets as they were last told. They are worked out again only when that is worth a write.
        self._told: dict[str, list[Any]] = {}
        # The keys of the ClusterQueues whose copies have changed since they were last asked for.
        self._uncopied: dict[str, None] = {}
        self.timers = Timers()

    @property
    def copying(self) -> list[str]:
        return list(self._uncopied)

    def take_changed(self, now: float) -> dict[str, None]:
        state = self._state
        self._by_queue.sync()
        edited, changed, consumed, samples = (
            e.take() for e in (self._edits, self._changed, self._consumed, self._samples)
        )
        keys = self.timers.take_due(now)
        for id in (*edited, *(id for id in changed if id in state.queue_budgets)):
            keys[f"{'Local' if '/' in id else 'Cluster'}Queue/{id}"] = None
            if (account := state.accounts.get(id)) and account.cluster_queue:
                keys[f"ClusterQueue/{account.cluster_queue}"] = None
        for key in keys:
            self._told.pop(key, None)
            # Telling the budgets again sets the timer again, unless the queue has gone.
            self.timers.cancel(key)
        for id in consumed:
            queue, _, group = id.partition("|")
            keys |= {f"ClusterQueue/{queue}": None} | ({f"LocalQueue/{group}": None} if "=" not in group else {})
        for queue in samples:
            groups = (id.partition("|")[2] for id in state.policy_inputs.consumers.members(queue))
            keys |= {f"LocalQueue/{group}": None for group in groups if "=" not in group}
        known = (key for key in self._uncopied | keys if key.removeprefix("ClusterQueue/") in state.cluster_queues)
        self._uncopied = dict.fromkeys(known)
        return keys

    def fields(self, kind: str, id: str) -> dict[str, Any]:
        self._uncopied.pop(f"{kind}/{id}", None)
        return (self._copy(id) if kind == "ClusterQueue" else self._fair_sharing(id)) | self.budgets(kind, id)

    def budgets(self, kind: str, id: str) -> dict[str, Any]:
        if id not in self._state.queue_budgets:
            return {}
        key, reports = f"{kind}/{id}", to_builtins(budget_reports(self._balances, id))
        told = self._told.setdefault(key, reports)
        if [each.get("message") for each in told] != [each.get("message") for each in reports]:
            told = self._told[key] = reports
        if told is reports:
            self.timers.set(key, self._next_telling(id) / 1000 + 0.001)
        return {"budgets": told}

    def _next_telling(self, id: str) -> int:
        """When a budget renews, or when work that is within its limits has spent enough to tell."""
        balances, account, times = self._balances, self._state.accounts.get(id), []
        for applied in applied_to(self._state, id, ""):
            times.append(balances.renews_at(applied))
            spending = rate(applied.budget, account.held) if account else 0
            if spending and balances.committed(applied) and balances.spent(applied) < applied.budget.size:
                times.append(balances.now + max(applied.budget.size / _WORTH_TELLING // spending, _LEAST_MILLISECONDS))
        return min(times)

    def _copy(self, queue: str) -> dict[str, Any]:
        state = self._state
        rows: list[Account | Consumed] = sorted(self._by_queue.members(queue), key=lambda each: each.id)
        if (own := state.accounts.get(queue)) and (rows or queue in state.queue_budgets):
            rows.append(own)
        consumed = [state.consumed[id] for id in sorted(state.policy_inputs.consumers.members(queue))]
        if len(consumed) > _MOST_CONSUMERS and (sample := state.samples.get(queue)):
            weights = {
                e.id: weighted_usage(state, queue, used_at(e, sample.at, sample.half_life) | e.held) for e in consumed
            }
            consumed = nlargest(_MOST_CONSUMERS, consumed, key=lambda each: weights[each.id])
        return {"accounts": copy_text(rows + consumed)} if rows or consumed else {}

    def _fair_sharing(self, id: str) -> dict[str, Any]:
        state = self._state
        queue = state.local_queues[id].spec.cluster_queue
        sample, consumed = state.samples.get(queue), state.consumed.get(consumer(queue, id))
        if not (sample and consumed):
            return {}
        used = {name: _quantity(value / amount(name, 1)) for name, value in decayed_usage(state, queue, id).items()}
        at = from_milliseconds(max(sample.at, consumed.at) // 1000 * 1000)
        return {
            "fairSharing": {"admissionFairSharingStatus": {"consumedResources": used, "lastUpdate": to_builtins(at)}}
        }


def _quantity(value: float) -> str:
    thousandths = round(value * 1000)
    return f"{thousandths}m" if thousandths % 1000 else str(thousandths // 1000)
