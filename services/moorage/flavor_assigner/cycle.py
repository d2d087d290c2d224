"""Kueue's cycle over one cohort tree: a head from each queue, in the order of tenants, again while any moves."""

from collections.abc import Container, Iterator

from moorage.flavor_assigner.assumed import Holds
from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Tree, Trial, Usage
from moorage.quota.flavors.search import Option
from moorage.quota.flavors.strategies import chooses_as_kueue
from moorage.quota.ledger import Ledger, Offer
from moorage.quota.order import Head, kept_by, tenant_order
from moorage.quota.preemption.base import goes_by_age
from moorage.quota.tenant_order import Tenants
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload
from moorage.state.ready import ReadyQueue


class Cycle:
    """What a workload may have is decided on `log`. The holds only put that in order, or make it wait."""

    def __init__(
        self, state: State, line: ReadyQueue, log: Ledger, holds: Holds, tree: Tree, queueing: Queueing
    ) -> None:
        self._state = state
        self._ready = line
        self._log = log
        self._holds = holds
        self._tree = tree
        self._fair = bool(queueing.fair_sharing)
        by_policy = log.orders_tenants(next(iter(tree.queues)))
        self._tenants = Tenants(state.policies, queueing, holds.last_turn) if by_policy else None
        self._offers: dict[str, Offer] = {}
        self._deferred: list[PendingWorkload] = []
        self._waiters: dict[str, Head | None] = {}

    def run(self, nominated: Container[str]) -> Iterator[tuple[PendingWorkload, Offer]]:
        """The caller takes each out of the line, and holds its first plan, before asking for the next."""
        queues = sorted(self._tree.queues.keys() & self._ready.queues.keys())
        while queues and all(head.id in nominated for name in queues if (head := self._ready.head(name))):
            heads: list[tuple[PendingWorkload, Offer]] = []
            for name in queues:
                # A refusal takes nothing, so it does not use up its queue's turn.
                while (head := self._ready.head(name)) and head.id in nominated:
                    offer = self._offer(head)
                    if offer.plans:
                        heads.append((head, offer))
                        break
                    yield head, offer
            if len(heads) < sum(name in self._ready.queues for name in queues):
                break
            # The other tenants wait too, or they would have all the turns.
            if any(self._holds.keep_back(workload) for workload, _ in heads):
                break
            yield from self._take_turns(heads)
            stuck = {workload.cluster_queue for workload in self._deferred}
            queues = [name for name in queues if name in self._ready.queues and name not in stuck]
        for workload in self._deferred:
            self._holds.remove(workload)

    def _take_turns(self, offers: list[tuple[PendingWorkload, Offer]]) -> Iterator[tuple[PendingWorkload, Offer]]:
        ledger = self._holds.ledger
        judged, heads = {}, []
        for workload, offer in offers:
            options = self._holds.reorder(workload, offer.options)
            judged[workload.id] = offer, options
            heads.append(Head(ledger.queue(workload.cluster_queue), workload, (options or offer.options)[0]))
        kept: dict[str, Usage] = {}
        heads += self._strict_waiters() if heads else []
        for turn, head in enumerate(self._tenants.order(heads) if self._tenants else tenant_order(heads, self._fair)):
            queue, workload, _ = head
            if workload.id not in judged:
                kept[queue.name] = kept_by(head)
                continue
            offer, options = judged[workload.id]
            if turn and not (options and all(not each.victims and queue.fits(each.usage) for each in options)):
                options = self._holds.reorder(workload, offer.options)
            if options and kept:
                offer, options = self._beside(kept, head, offer, options)
            if options is None:
                # Until the holds in its way are answered, those after it must leave its quota alone.
                self._deferred.append(workload)
                self._holds.add(workload, offer.plans[0])
            else:
                yield workload, _narrowed(offer, options)
            if self._tenants:
                # A policy chooses again after each, so it can give one tenant several in a row.
                self._tenants.rounds[queue.name] += 1
                return

    def _beside(
        self, kept: dict[str, Usage], head: Head, offer: Offer, options: list[Option]
    ) -> tuple[Offer, list[Option] | None]:
        """What is left of an offer, given the quota that StrictFIFO heads before it keep."""
        name = head.queue.name
        left = [option for option in options if _fits(self._log, name, option, kept)]
        if left[:1] != options[:1] and chooses_as_kueue(head.queue.spec):
            # Kueue has chosen the flavor by now, and does not choose again.
            left = []
        borrows_for_holds = options[0].level > offer.options[0].level
        if not all(_fits(self._holds.ledger, name, option, kept) for option in left):
            return offer, None
        if len(left) == len(options):
            return offer, options
        if borrows_for_holds:
            return offer, None
        lost = {key for option in options if option not in left for key in option.usage}
        keeper = min((queue for queue, usage in kept.items() if not lost.isdisjoint(usage)), default="")
        reason = f"the cohort's unused quota is held for the head of StrictFIFO ClusterQueue {keeper}"
        return offer._replace(passed_over=(*offer.passed_over, ("", reason)), shortfalls=()), left

    def _strict_waiters(self) -> list[Head]:
        """StrictFIFO heads with no plan, that wait for quota to which they are entitled."""
        waiters = []
        for name in self._tree.strict:
            id = self._state.queues.strict_head(name)
            if id and id not in self._waiters:
                choice = self._log.choice(self._state.pending[id])
                awaited = choice.awaited if choice and not choice.options else None
                queue = self._holds.ledger.queue(name)
                self._waiters[id] = Head(queue, self._state.pending[id], awaited) if awaited else None
            if waiter := self._waiters.get(id):
                waiters.append(waiter)
        return waiters

    def _offer(self, workload: PendingWorkload) -> Offer:
        """The log stands still during a cycle, so twins share one."""
        key = workload.id if goes_by_age(workload, self._log.queue(workload.cluster_queue)) else workload.class_key
        if key not in self._offers:
            self._offers[key] = self._log.plans_for(workload)
        return self._offers[key]


def _fits(ledger: Ledger, cluster_queue: str, option: Option, kept: dict[str, Usage]) -> bool:
    queue = ledger.queue(cluster_queue)
    with Trial(queue.tree, option.victims) as trial:
        for name, usage in kept.items():
            trial.add(ledger.queue(name), usage)
        return queue.fits(option.usage)


def _narrowed(offer: Offer, options: list[Option]) -> Offer:
    """With the plans for these options only, in their order."""
    kept, offered = ([(each.flavors, each.counts) for each in some] for some in (options, offer.options))
    if kept == offered:
        return offer
    plans = dict(zip(offered, offer.plans, strict=True))
    return offer._replace(plans=tuple(plans[each] for each in kept), options=tuple(options))
