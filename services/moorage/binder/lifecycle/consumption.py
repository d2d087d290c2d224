"""Keeps the decayed usage of the LocalQueues and label values by which ClusterQueues order their work.

A queue compares usage as of its last `Sample`. The order matters only when work can start, and that takes a change, so
a sample is taken at the first change after it is due and not by the clock. Only a StrictFIFO queue needs the clock,
since there a new head may start where the old one could not.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from moorage.binder.timers import Timers
from moorage.binder.transaction import Transaction
from moorage.events.accounts import Consumed, Sample, consumer
from moorage.events.admissions import Admission, usage_of
from moorage.model.queueing import AdmissionFairSharing
from moorage.state.budgets.in_force import queues_of
from moorage.state.fold import State
from moorage.state.lifecycle import is_reservation
from moorage.state.policy.decay import kept_after, label_group, used_at
from moorage.state.policy.views import labels_of

# After so many half-lives without a change, usage is what is held, to within a millionth.
_SETTLED = 20
# While nothing changes, a StrictFIFO queue's samples get further apart: by this part of the time since the last change.
_SLOWING = 1 / 8


class _Run(NamedTuple):
    # The ids of the `Consumed` facts that it counts in.
    consumers: tuple[str, ...]
    held: Counter[str]


class Consumption:
    def __init__(self, state: State, settings: AdmissionFairSharing, txn: Transaction) -> None:
        self._state = state
        self._settings = settings
        self._txn = txn
        self._queues = state.cluster_queues.follow()
        # By ClusterQueue: whether it orders LocalQueues, and the label whose values it orders.
        self._sharing: dict[str, tuple[bool, str]] = {}
        self._strict: list[str] = []
        self._runs: dict[str, _Run] = {}
        self._held: dict[str, Counter[str]] = {}
        self._changed_at: dict[str, float] = {}
        self._is_open = False
        # When each queue's next sample is due, which does not wake the binder. `timers` wakes it for StrictFIFO queues.
        self._due, self.timers = Timers(), Timers()

    def catch_up(self, saved: Iterable[Consumed], now: int) -> None:
        """`saved` are the copies that are newer than the log. Call it once running work has been adopted."""
        copies = {each.id: each for each in saved}
        if self._queues.take() or copies or not self._is_open:
            self._is_open = True
            self._recount(copies, now)
        self.timers.take_due(now / 1000)
        for queue in self._due.take_due(now / 1000):
            self._sample(queue, now)
        for queue in self._strict:
            self._set_timer(queue, now)

    def settle(self, changed: Mapping[str, Admission | None], now: int) -> None:
        """Takes the admissions that this step puts and deletes."""
        entered: dict[str, Counter[str]] = {}
        for id, admission in changed.items() if self._sharing else ():
            old, new = self._runs.get(id), self._run(admission) if admission else None
            if old == new:
                continue
            self._replace(id, new)
            for each in (each for run in (old, new) if run for each in run.consumers):
                entered.setdefault(each, Counter())
            if admission and new and not (admission.adopted or id in self._state.admissions):
                for each in new.consumers:
                    entered[each].update(_by_resource(admission))
        for id, penalty in entered.items():
            self._put(self._txn.get(Consumed, id) or Consumed(id=id, at=now), now, penalty)

    def _recount(self, copies: dict[str, Consumed], now: int) -> None:
        state, chosen = self._state, self._state.policies.chosen
        sharing = {name: (each.orders_local_queues, each.shared_label) for name, each in chosen.items() if each.shares}
        self._strict = [name for name in sharing if state.cluster_queues[name].spec.queueing_strategy == "StrictFIFO"]
        if sharing == self._sharing and not (copies or state.samples.keys() - sharing.keys()):
            return
        self._sharing, self._runs, self._held = sharing, {}, {}
        for admission in state.admissions.values():
            self._replace(admission.id, self._run(admission))
        for id in sorted({*state.consumed, *self._held, *copies}):
            known = copies.get(id) or state.consumed.get(id) or Consumed(id=id, at=now)
            if id in copies or known.held != self._held.get(id, {}):
                self._put(known, now, Counter())
        for queue in sorted({*sharing, *state.samples}):
            sample = state.samples.get(queue)
            self._changed_at.setdefault(queue, now / 1000)
            self._due.set(
                queue, sample.at / 1000 + self._settings.interval if sample and self._is_current(queue) else 0.0
            )

    def _sample(self, queue: str, now: int) -> None:
        """Usage that has decayed to nothing is forgotten. A queue that shares no more keeps the rest until then."""
        settings, txn, is_used = self._settings, self._txn, False
        for id in self._state.policy_inputs.consumers.members(queue):
            known = txn.get(Consumed, id)
            if known and not known.held and now - known.at > _SETTLED * settings.half_life * 1000:
                txn.delete(Consumed, id)
            else:
                is_used = True
        if is_used or (queue in self._sharing and not self._is_current(queue)):
            txn.put(Sample(id=queue, at=now, half_life=settings.half_life, weights=settings.weights))
        elif queue not in self._sharing:
            txn.delete(Sample, queue)
            self._changed_at.pop(queue, None)
            return
        self._due.set(queue, now / 1000 + settings.interval)

    def _is_current(self, queue: str) -> bool:
        sample, settings = self._state.samples.get(queue), self._settings
        return sample is not None and (sample.half_life, sample.weights) == (settings.half_life, settings.weights)

    def _set_timer(self, queue: str, now: int) -> None:
        settings, sample = self._settings, self._txn.get(Sample, queue)
        self.timers.cancel(queue)
        is_used = queue in self._state.policy_inputs.consumers
        if sample and is_used and self._state.queues.order(queue).local_queues > 1:
            quiet = sample.at / 1000 - self._changed_at[queue]
            if quiet <= _SETTLED * settings.half_life:
                # No sample is written while nothing is used, so the last one may be long past.
                due = sample.at / 1000 + max(settings.interval, quiet * _SLOWING)
                self.timers.set(queue, (due if due > now / 1000 else now / 1000 + settings.interval) + 0.001)

    def _put(self, known: Consumed, now: int, entered: Counter[str]) -> None:
        """As in Kueue, work that enters counts at once as if it had run for one interval. That is its entry penalty."""
        settings, now = self._settings, max(now, known.at)
        used, share = used_at(known, now, settings.half_life), 1 - kept_after(settings.interval, settings.half_life)
        used |= {resource: used.get(resource, 0.0) + share * amount for resource, amount in entered.items()}
        self._txn.put(Consumed(id=known.id, at=now, used=used, held=dict(sorted(self._held.get(known.id, {}).items()))))
        self._changed_at[known.id.partition("|")[0]] = now / 1000

    def _run(self, admission: Admission) -> _Run | None:
        queue, local_queue = queues_of(admission)
        if queue not in self._sharing:
            return None
        if known := self._runs.get(admission.id):
            consumers = known.consumers
        else:
            by_local_queue, label = self._sharing[queue]
            groups = [local_queue] * by_local_queue + ([label_group(label, self._labels(admission))] if label else [])
            consumers = tuple(consumer(queue, each) for each in groups)
        return _Run(consumers, Counter() if is_reservation(admission) else _by_resource(admission))

    def _labels(self, admission: Admission) -> Mapping[str, str]:
        state, id = self._state, admission.id
        if pending := state.pending.get(id):
            return pending.labels
        return labels_of(state.workloads[id]) if id in state.workloads else {}

    def _replace(self, id: str, new: _Run | None) -> None:
        for run, sign in (self._runs.pop(id, None), -1), (new, 1):
            for each in run.consumers if run else ():
                assert run
                held = self._held.pop(each, Counter())
                if held := held + run.held if sign > 0 else held - run.held:
                    self._held[each] = held
        if new:
            self._runs[id] = new


def _by_resource(admission: Admission) -> Counter[str]:
    amounts = Counter[str]()
    for (_, resource), amount in usage_of(admission.grants).items():
        amounts[resource] += amount
    return +amounts
