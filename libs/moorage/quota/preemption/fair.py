"""Fair-share preemption: victims come from whoever borrows most for their weight."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import pairwise

from moorage.model.queueing import FairSharingStrategy
from moorage.quota.cohort_tree import Charged, FairShare, Node, Queue, Trial, Usage
from moorage.quota.preemption.base import PreemptionRules, fill_back, reclaims
from moorage.quota.preemption.victim_set import permits

# The next candidate of each queue that has one left.
Heads = dict[Queue, Charged]
# By each cohort above the preemptor, the share of the child on the preemptor's side.
Shares = dict[Node, FairShare]
Strategies = Sequence[FairSharingStrategy]


class FairRules(PreemptionRules):
    """The preemptor's side of the tree is called ours. Shares are compared as if the preemptor were admitted."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._shares_before = self._our_shares() if reclaims(self.home) else {}

    def kueue_victims(self) -> list[Charged] | None:
        spared: set[str] = set()
        while True:
            with Trial(self.home.tree) as trial:
                trial.add(self.home, self.usage)
                if not any(self._fits() for _ in self._evict(trial, spared)):
                    return None
                taken = set(trial.gone)
                victims = fill_back(trial, self._fits)
            if permits(self, victims):
                return victims
            # The share test passed only because workloads on our own side had been removed, and `fill_back` has since
            # restored them. Evicting on that basis would let the victims evict us in turn, for ever. So search again,
            # and leave the restored workloads alone.
            restored = taken.difference(victim.id for victim in victims)
            if not restored:
                return None
            spared |= restored

    def position(self) -> Shares:
        with Trial(self.home.tree) as trial:
            trial.add(self.home, self.usage)
            return self._our_shares()

    def _owed_usage(self) -> Usage:
        """A queue or a cohort takes back its nominal quota of what is contested, however much else it borrows."""
        return {key: self.usage[key] for key in self.contested}

    def _outranks(self, victim: Charged, position: Shares, strategies: Strategies = ()) -> bool:
        """The share test, between our side and the victim's side of the lowest cohort that has both."""
        theirs = self._branch(self.home.tree.queues[victim.queue])[-1]
        strategies = strategies or self.queueing.fair_sharing
        assert theirs.parent
        share, before = position[theirs.parent], theirs.share()
        if "LessThanInitialShare" in strategies and share < before:
            return True
        # Between equal shares, an eviction that changes neither share could be repeated the other way, for ever.
        moves = share < before or share > self._shares_before[theirs.parent]
        with Trial(self.home.tree, [victim]):
            return "LessThanOrEqualToFinalShare" in strategies and moves and share <= theirs.share()

    def _evict(self, trial: Trial, spared: Collection[str]) -> Iterator[Charged]:
        """Removes one more victim from `trial` at each step, by the first strategy and then by the second."""
        first, *second = self.queueing.fair_sharing
        queues = [self.home, *(queue for queue in self.borrowers if queue.borrows(self.contested))]
        rest = {queue: (each for each in self._contesting(queue) if each.id not in spared) for queue in queues}
        heads = {queue: head for queue in queues if (head := next(rest[queue], None))}
        rejected: Heads = {}
        for queue in self._targets(heads):
            ours = self._our_shares()
            while victim := heads.pop(queue, None):
                if head := next(rest[queue], None):
                    heads[queue] = head
                if queue is self.home or self._may_take(queue, victim, ours, [first]):
                    trial.remove(victim)
                    yield victim
                    break
                rejected.setdefault(queue, victim)
                if not self._may_take_any(queue, ours):
                    heads.pop(queue, None)
        # As in Kueue, the second strategy tries only one rejected candidate from each queue.
        for queue in self._targets(rejected) if second else ():
            victim = rejected.pop(queue)
            if self._may_take(queue, victim, self._our_shares(), second):
                trial.remove(victim)
                yield victim

    def _may_take(self, queue: Queue, victim: Charged, ours: Shares, strategies: Strategies) -> bool:
        """Unlike in Kueue, the victim's side must be borrowing what is contested, and not merely something else.

        Otherwise a cohort that has taken its own quota back could lose it again for borrowing another resource.
        """
        branch = self._branch(queue)
        borrows = all(node.borrows(self.contested) for node in branch)
        return borrows and (self._owes(branch) or self._outranks(victim, ours, strategies))

    def _may_take_any(self, queue: Queue, ours: Shares) -> bool:
        """False if no candidate of the queue could pass now, so that the rest need not be tried."""
        branch = self._branch(queue)
        outranks = self._owes(branch) or ours[branch[-1].path[1]] <= branch[-1].share()
        return outranks and all(node.borrows(self.contested) for node in branch)

    def _our_shares(self) -> Shares:
        return {node.parent: node.share() for node in self.home.path if node.parent}

    def _fits(self) -> bool:
        """Whether the preemptor fits. It is charged during the search, so its usage is taken off for the check."""
        with Trial(self.home.tree) as trial:
            trial.add(self.home, self.usage, -1)
            return self.home.fits(self.usage)

    def _targets(self, heads: Heads) -> Iterator[Queue]:
        """Yields the queue to take the next victim from, until no queue has a candidate left."""
        children = defaultdict[Node, dict[Node, None]](dict)
        for node, parent in (pair for queue in heads for pair in pairwise(queue.path)):
            children[parent][node] = None
        return self._highest(self.home.tree.root, heads, children)

    def _highest(self, node: Node, heads: Heads, children: Mapping[Node, Iterable[Node]]) -> Iterator[Queue]:
        """Descends from `node` to a queue with candidates again and again, each time into the highest share.

        On equal shares a cohort goes before a queue, and another queue before `home`. An eviction changes only the
        shares on its own path, so only the child that has given one is ranked again.
        """
        while isinstance(node, Queue) and node in heads:
            yield node
        heap: list[tuple[tuple[object, ...], Node, Iterator[Queue]]] = []

        def rank(child: Node, targets: Iterator[Queue]) -> None:
            if child in self.home.path or child.borrows(child.pools):
                share, tie = child.share()
                if not isinstance(child, Queue):
                    heappush(heap, ((-share, -tie, 0, child.name), child, targets))
                elif head := heads.get(child):
                    key = -share, -tie, 1, child is self.home, self.orders.key(self.home, head)
                    heappush(heap, (key, child, targets))

        for child in children.get(node, ()):
            rank(child, self._highest(child, heads, children))
        while heap:
            _, child, targets = heappop(heap)
            if queue := next(targets, None):
                yield queue
                rank(child, targets)
