"""Fair-share preemption: victims come from whoever borrows most for their weight."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from moorage.model.queueing import FairSharingStrategy
from moorage.quota.cohort_tree import Charged, FairShare, Node, Queue, Trial
from moorage.quota.preemption.base import VictimSearch, fill_back, reclaims

# Each queue's remaining candidates, in victim order.
Candidates = dict[Queue, deque[Charged]]
# By each cohort above the preemptor, the share of the child on the preemptor's side.
Shares = dict[Node, FairShare]
Strategies = Sequence[FairSharingStrategy]


class FairSearch(VictimSearch):
    """ "Our" side of the tree is the preemptor's. Shares are compared as if the preemptor were already admitted."""

    def __post_init__(self) -> None:
        super().__post_init__()
        home = self._home
        # A queue that stays within its nominal quota takes that quota back, whatever the shares are.
        self._owed = home.within_nominal({key: self._usage[key] for key in self._contested})
        others = home.tree.queues.values() if reclaims(home) else ()
        self._borrowers = [queue for queue in others if queue is not home and queue.borrows(self._contested)]
        self._shares_before = self._our_shares() if self._borrowers else {}

    def search(self) -> list[Charged] | None:
        spared: set[str] = set()
        while True:
            with Trial(self._home.tree) as trial:
                trial.add(self._home, self._usage)
                if not any(self._fits() for _ in self._evict(trial, spared)):
                    return None
                taken = set(trial.gone)
                victims = fill_back(trial, self._fits)
            if self.permits(victims):
                return victims
            # The share test passed only because workloads on our own side had been removed, and `fill_back` has since
            # restored them. Evicting on that basis would let the victims evict us in turn, for ever. So search again,
            # and leave the restored workloads alone.
            restored = taken.difference(victim.id for victim in victims)
            if not restored:
                return None
            spared |= restored

    def _evict(self, trial: Trial, spared: Collection[str]) -> Iterator[Charged]:
        """Removes one more victim from `trial` at each step, by the first strategy and then by the second."""
        first, *second = self._queueing.fair_sharing
        rejected: Candidates = {}
        yield from self._take(trial, self._candidates_in([self._home, *self._borrowers], spared), [first], rejected, {})
        # As in Kueue, the second strategy tries only one rejected candidate from each queue.
        for queue in self._targets(rejected) if second else ():
            victim = rejected.pop(queue)[0]
            if self._may_take(queue, victim, self._our_shares(), second):
                trial.remove(victim)
                yield victim

    def _cohort_candidates(self, trial: Trial) -> Iterator[Charged]:
        trial.add(self._home, self._usage)
        by_queue = self._candidates_in(self._borrowers, trial.gone)
        # Our shares are measured once, because the scorer may leave out the very candidates that would lower them.
        yield from self._take(trial, by_queue, self._queueing.fair_sharing, {}, self._our_shares())

    def _take(
        self, trial: Trial, by_queue: Candidates, strategies: Strategies, rejected: Candidates, fixed: Shares
    ) -> Iterator[Charged]:
        """Removes and yields the candidates that `strategies` allow, and files the others under `rejected`.

        The preemptor's shares are measured again for each victim if `fixed` is empty.
        """
        for queue in self._targets(by_queue):
            ours = fixed or self._our_shares()
            while by_queue[queue]:
                victim = by_queue[queue].popleft()
                if queue is self._home or self._may_take(queue, victim, ours, strategies):
                    trial.remove(victim)
                    yield victim
                    break
                rejected.setdefault(queue, deque()).append(victim)

    def _permits_in_cohort(self, victims: Sequence[Charged]) -> bool:
        with Trial(self._home.tree, victims) as trial:
            trial.add(self._home, self._usage)
            ours = self._our_shares()
            for node, under in self._branches(victims).items():
                if isinstance(node, Queue) and node not in self._borrowers:
                    return False
                if not self._passes_with_one_back(under, partial(self._may_lose, node, node.share(), ours)):
                    return False
        return True

    def _may_lose(self, node: Node, after: FairShare, ours: Shares) -> bool:
        """Whether `node` may lose its last victim, which would leave it with the share `after`.

        Every node must be borrowing. The share test applies only to a child of a cohort that it shares with `home`.
        """
        tested = node.parent in ours and not self._owed
        return node.borrows(node.pools) and (not tested or self._passes(node, after, ours, self._queueing.fair_sharing))

    def _may_take(self, queue: Queue, victim: Charged, ours: Shares, strategies: Strategies) -> bool:
        if self._owed:
            return True
        theirs = self._branch(queue)[-1]
        with Trial(self._home.tree, [victim]):
            after = theirs.share()
        return self._passes(theirs, after, ours, strategies)

    def _passes(self, theirs: Node, after: FairShare, ours: Shares, strategies: Strategies) -> bool:
        """The share test between `theirs` and its sibling on our side. `after` is their share without the victim."""
        assert theirs.parent
        share, before = ours[theirs.parent], theirs.share()
        if "LessThanInitialShare" in strategies and share < before:
            return True
        # Between equal shares, an eviction that changes neither share could be repeated the other way, for ever.
        moves = share < before or share > self._shares_before[theirs.parent]
        return "LessThanOrEqualToFinalShare" in strategies and share <= after and moves

    def _our_shares(self) -> Shares:
        return {node.parent: node.share() for node in self._home.path if node.parent}

    def _fits(self) -> bool:
        """Whether the preemptor fits. It is charged during the search, so its usage is taken off for the check."""
        with Trial(self._home.tree) as trial:
            trial.add(self._home, self._usage, -1)
            return self._home.fits(self._usage)

    def _candidates_in(self, queues: Sequence[Queue], spared: Collection[str]) -> Candidates:
        return {queue: deque(each for each in self._evictable(queue) if each.id not in spared) for queue in queues}

    def _targets(self, by_queue: Candidates) -> Iterator[Queue]:
        """Yields the queue to take the next victim from, until no queue has a candidate left."""
        nodes = {node for queue, candidates in by_queue.items() if candidates for node in queue.path}
        while queue := self._highest(self._home.tree.root, by_queue, nodes):
            yield queue

    def _highest(self, node: Node, by_queue: Candidates, nodes: set[Node]) -> Queue | None:
        """Descends from `node` to a queue with candidates, always into the child with the highest share.

        On equal shares a cohort goes before a queue, and another queue before `home`. Children that have nothing more
        to give are dropped from `nodes`.
        """
        if isinstance(node, Queue):
            return node if by_queue.get(node) else None
        ranked: list[tuple[tuple[object, ...], Node]] = []
        for child in node.children:
            if child in nodes and (child in self._home.path or child.borrows(child.pools)):
                share, tie = child.share()
                if not isinstance(child, Queue):
                    ranked.append(((-share, -tie, 0), child))
                elif candidates := by_queue.get(child):
                    first = self._orders.key(self._home, candidates[0])
                    ranked.append(((-share, -tie, 1, child is self._home, first), child))
        for _, child in sorted(ranked, key=lambda entry: entry[0]):
            if queue := self._highest(child, by_queue, nodes):
                return queue
            nodes.discard(child)
        return None
