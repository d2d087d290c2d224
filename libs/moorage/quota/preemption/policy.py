"""Applies victimOrder policies.

A workload can be protected by the policy of its own queue or by that of the preemptor's. The preemptor's policy orders
the victims. If it has none, each queue's own policy orders that queue's workloads. Under admission fair sharing,
the work of the LocalQueue with the highest usage goes first of what that leaves equal.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import Any

from moorage.model.extension_points import Protects
from moorage.model.meta import qualified
from moorage.model.policy_views import Running
from moorage.quota.cohort_tree import Charged, Queue
from moorage.state.fold import State
from moorage.state.policy.decay import fair_share
from moorage.state.policy.guard import Comparable, Guarded, PolicyError, comparable, number
from moorage.state.policy.views import running_view


class VictimOrders:
    def __init__(self, state: State, view_of: Callable[[str], Running] | None = None) -> None:
        """`view_of` is for victims that the State does not have."""
        self._state = state
        self._view_of = view_of or partial(running_view, state)
        self._now = 0.0
        # Answers since the last sync. By the queue whose policy was asked and the victim's id: the victim's sort key,
        # and when its protection ends.
        self._answers: dict[tuple[str, str], tuple[Comparable, float]] = {}
        self._failed: set[str] = set()
        self._shares: dict[tuple[str, str], float] = {}
        # The earliest time at which a victim that was skipped loses its protection. The Ledger resets this before a
        # search, and reads it afterwards to know when to retry.
        self.protected_until: float | None = None

    def sync(self, now: float) -> None:
        self._now = now
        self._answers.clear()
        self._failed.clear()
        self._shares.clear()

    def ordered(self, home: Queue, queue: Queue, victims: Iterator[Charged]) -> Iterator[Charged]:
        """Those of `victims`, all in `queue`, that are not protected from `home`, in the order to evict them."""
        if not (self.has_order(home) or self.has_order(queue)):
            return victims
        unprotected = [victim for victim in victims if not self.protects(home, victim)]
        decider = home if home.spec.policies.victim_order else queue
        return iter(sorted(unprotected, key=lambda victim: self.key(decider, victim)))

    def has_order(self, queue: Queue) -> bool:
        return bool(queue.spec.policies.victim_order) or queue.spec.shares_by_usage

    def key(self, home: Queue, victim: Charged) -> tuple[Comparable, Charged]:
        key = self._answer(home.name, victim)[0] if home.spec.policies.victim_order else ()
        if not home.spec.shares_by_usage:
            return key, victim
        return (2, (key, comparable(-self._share(victim) if victim.queue == home.name else 0))), victim

    def _share(self, victim: Charged) -> float:
        known = self._state.admissions.get(victim.id) or self._view_of(victim.id)
        queues = victim.queue, qualified(known.namespace, known.local_queue)
        if queues not in self._shares:
            self._shares[queues] = fair_share(self._state, *queues)
        return self._shares[queues]

    def protects(self, home: Queue, victim: Charged) -> bool:
        until = max(self._answer(home.name, victim)[1], self._answer(victim.queue, victim)[1])
        if until > self._now:
            self.protected_until = min(until, inf if self.protected_until is None else self.protected_until)
        return until > self._now

    def _answer(self, queue: str, victim: Charged) -> tuple[Comparable, float]:
        chosen = self._state.policies.chosen.get(queue)
        if not (chosen and chosen.victim_order):
            return (), -inf
        if (queue, victim.id) not in self._answers:
            self._answers[queue, victim.id] = self._ask(chosen.victim_order, queue, victim.id)
        key, until = self._answers[queue, victim.id]
        return () if queue in self._failed else key, until

    def _ask(self, order: Guarded[Any], queue: str, id: str) -> tuple[Comparable, float]:
        """Asks for a victim's sort key and the end of its protection.

        After one failure the queue uses the default order until the next sync. Protection is still asked about, so that
        a failure for one workload does not expose the others.
        """
        victim, until = self._view_of(id), -inf
        try:
            if order.can(Protects):
                until = order.ask(queue, lambda policy: float(number(policy.protected_until(victim))))
            if queue not in self._failed:
                return order.ask(queue, lambda policy: comparable(policy.victim_key(victim, self._now))), until
        except PolicyError:
            self._failed.add(queue)
        return (), until
