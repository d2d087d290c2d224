"""Plays the first round of the order of tenants, over the queues of a large cohort tree that could take part in it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from heapq import heappop, heappush
from operator import le
from typing import Any

from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Key, Node, Queue, Tree
from moorage.quota.crowds.offsets import Offsets
from moorage.quota.crowds.standings import Parts, Standings
from moorage.quota.crowds.wants import Kind, wants_of
from moorage.quota.ledger import Ledger
from moorage.quota.tenant_order import Head, default_key
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload
from moorage.state.waking.family import Family, HeadOf
from moorage.state.waking.node_room import Spaces
from moorage.state.waking.size_index import Entry, Fits, Size

# A tree with more queues than this is a crowd.
FEW = 8


def is_crowd(state: State, ledger: Ledger, cluster_queue: str) -> bool:
    """A tenantOrder policy may put any queue first, and who may use a reservation's room does not go by tenant."""
    queues = ledger.queue(cluster_queue).tree.queues
    return (
        len(queues) > FEW
        and not ledger.orders_tenants(cluster_queue)
        and queues.keys().isdisjoint(state.backfill_queues.keys())
    )


class Crowd:
    def __init__(self, state: State, ledger: Ledger, queueing: Queueing, tree: Tree) -> None:
        self._state = state
        self._ledger = ledger
        self._queueing = queueing
        self._tree = tree
        self._standings = Standings(tree, fair=bool(queueing.fair_sharing))
        self._changed = dict.fromkeys(tree.queues)

    def changed(self, cluster_queue: str) -> None:
        self._changed[cluster_queue] = None

    def call(self, families: Callable[[str], Iterable[Family]], awake: Iterable[str], head_of: HeadOf) -> list[str]:
        state, tree = self._state, self._tree
        changed, self._changed = [tree.queues[name] for name in self._changed], {}
        with tree.settled():
            self._standings.put(
                (
                    queue,
                    [want for each in families(queue.name) for want in wants_of(state, self._queueing, queue, each)],
                )
                for queue in changed
            )
        round = _Round(self._ledger, self._standings, tree, head_of, fair=bool(self._queueing.fair_sharing))
        return round.play([tree.queues[name] for name in awake])


class _Round:
    """The flavor assigner takes each queue's head in the order of tenants, and assumes its plan.

    The first head that no longer fits is assumed too, so that nothing behind it gets that quota. So a queue is called
    if its work fits in the quota that the log leaves, unless the heads before it have used that quota up.
    """

    def __init__(self, ledger: Ledger, standings: Standings, tree: Tree, head_of: HeadOf, *, fair: bool) -> None:
        self._ledger = ledger
        self._standings = standings
        self._tree = tree
        self._head_of = head_of
        self._fair = fair
        self._called: dict[str, None] = {}
        # By cohort, its children that have a ready workload below them.
        self._awake = defaultdict[Node, dict[Node, None]](dict)
        # What the heads so far add to the usage, and what evictions under way take from it.
        self._assumed, self._leaving = Offsets(), Offsets()
        self._victims: set[str] = set()
        self._spaces: dict[Kind, Spaces] = {}
        self._entered: set[Node] = set()
        # A cache of `_test`, which is valid until another head is assumed.
        self._tests: dict[tuple[Node, Kind], Fits] = {}

    def play(self, awake: list[Queue]) -> list[str]:
        """The names of the queues that are called. One that is awake always is, or its work could pass its sleepers."""
        self._called = dict.fromkeys(queue.name for queue in awake)
        for name, usage in self._tree.evicting_usage.items():
            self._leaving.add(self._tree.queues[name], dict(usage), -1)
        if not self._best(self._tree.root):
            return list(self._called)
        for node in (node for queue in awake for node in queue.path[:-1]):
            self._awake[node.path[1]][node] = None
        passed: list[Head] = []
        for head in self._heads(self._tree.root):
            passed.append(head)
            # Its turn was worked out before the last few heads were assumed, so it may have come too late. It is still
            # called if any after it is, since it has a part in that one's turn.
            if head.queue.name in self._called or self._still_fits(head.queue):
                for each in passed:
                    self._called[each.queue.name] = None
                    self._assume(each)
                passed.clear()
        return list(self._called)

    def _heads(self, node: Node) -> Iterator[Head]:
        """The heads below the node, in the order of tenants. A child is looked at only once it could be next."""
        if isinstance(node, Queue):
            yield from self._head(node)
            return
        heap: list[tuple[tuple[Any, ...], Head, Node, Iterator[Head]]] = []

        def push(child: Node, rest: Iterator[Head]) -> None:
            if head := next(rest, None):
                heappush(heap, (self._order(child, head), head, child, rest))

        def enter(child: Node) -> None:
            self._entered.add(child)
            push(child, self._heads(child))

        for child in self._awake.get(node, ()):
            enter(child)
        while (entry := self._best(node)) or heap:
            if entry and not (heap and heap[0][0] < entry.order):
                enter(node.children[entry.order[-1]])
            else:
                _, head, child, rest = heappop(heap)
                yield head
                push(child, rest)

    def _head(self, queue: Queue) -> Iterator[Head]:
        if self._waits_only_for_nodes(queue):
            # Fast path. Its turn would leave quota for all the others, so its plan need not be worked out.
            self._called[queue.name] = None
        elif workload := self._head_of(queue.name):
            if (search := self._ledger.choice(workload)) and search.drafts:
                yield Head(queue, workload, search.drafts[0])
            else:
                # It takes no turn, but once it has been refused the next of its queue may.
                self._called[queue.name] = None

    def _order(self, child: Node, head: Head) -> tuple[Any, ...]:
        with self._assumed.applied(head.queue):
            key = default_key(child, head.queue, head.draft.usage, head.draft.level, fair=self._fair)
        return key, head.workload.default_order, self._standings.places[child]

    def _best(self, cohort: Node) -> Entry | None:
        """The first entry among the cohort's children that could still fit."""
        found = []
        for kind, index in self._standings.indexes[cohort].items():
            if (cohort, kind) not in self._tests:
                index.reconsider()
                self._tests[cohort, kind] = self._test(cohort, kind)
            found.append(index.first(self._tests[cohort, kind], partial(self._is_entered, cohort)))
        return min(filter(None, found), key=lambda entry: entry.order, default=None)

    def _is_entered(self, cohort: Node, entry: Entry) -> bool:
        return cohort.children[entry.order[-1]] in self._entered

    def _still_fits(self, queue: Queue) -> bool:
        entries = [(key[0], entry) for key, entry in self._standings.entries.get(queue, {}).items()]
        tests = {kind: self._test(queue.path[1], kind) for kind in dict(entries)}
        return any(tests[kind](entry.size, entry.workload) for kind, entry in entries)

    def _test(self, cohort: Node, kind: Kind) -> Fits:
        with self._leaving.applied(cohort):
            logged = [[_offers(cohort, key, kind) for key in choice] for choice in kind.choices]
            with self._assumed.applied(cohort):
                left = [[_offers(cohort, key, kind) for key in choice] for choice in kind.choices]
        limits = [
            [max(most if rest > 0 else 0 for most, rest in zip(*pair, strict=True)) for pair in zip(*each, strict=True)]
            for each in zip(logged, left, strict=True)
        ]

        def fits(size: Size, senior: PendingWorkload) -> bool:
            parts = Parts.of(kind, size)
            has_quota = any(all(map(le, parts.quota, most)) for most in limits)
            if not (has_quota or (kind.reclaims and self._fair and self._may_take_by_share(cohort, kind, parts))):
                return False
            return self._has_room(kind, parts.room)

        return fits

    def _has_room(self, kind: Kind, room: Size) -> bool:
        """On the log alone. Nobody can say here which nodes the heads will get, so all that fit are called."""
        if kind.nodes is None:
            return True
        if kind not in self._spaces:
            # A kind is missing at the root if borrowing limits rule all its work out.
            index = self._standings.indexes[self._tree.root].get(kind)
            least = Parts.of(kind, index.least).room[:-1] if index else (1,) * len(kind.nodes.counted)
            self._spaces[kind] = kind.nodes.spaces(least)
        return self._spaces[kind].hold(room[-1], room[:-1])

    def _waits_only_for_nodes(self, queue: Queue) -> bool:
        """Whether nodes refused all its sleeping work, and there is quota for as much of it in every queue."""
        times, entries = len(self._tree.queues), self._standings.entries.get(queue, {})
        return bool(entries) and all(
            kind.nodes and queue.fits({key: n * times for key, n in zip(kind.choices[0], size, strict=False)})
            for kind, _, size in entries
        )

    def _may_take_by_share(self, cohort: Node, kind: Kind, parts: Parts) -> bool:
        """From another child of this cohort, or from beside any cohort above it."""
        if self._standings.may_take_by_share(cohort, parts.share):
            return True
        if cohort.parent is None:
            return False
        with self._leaving.applied(cohort), self._assumed.applied(cohort):
            usages = [dict(zip(choice, parts.quota, strict=True)) for choice in kind.choices]
            shares = [min(default_key(n, cohort, each, 0, fair=True)[1] for each in usages) for n in cohort.path[:-1]]
        return any(map(self._standings.may_take_by_share, cohort.path[1:], shares))

    def _assume(self, head: Head) -> None:
        """A plan's victims are gone for the heads after it, so it may take less than its usage from the cohorts."""
        self._assumed.add(head.queue, head.draft.usage, 1)
        for victim in head.draft.victims:
            if victim.id not in self._tree.evicting and victim.id not in self._victims:
                self._victims.add(victim.id)
                self._assumed.add(self._tree.queues[victim.queue], victim.usage, -1)
        self._tests.clear()


def _offers(cohort: Node, key: Key, kind: Kind) -> tuple[int, int]:
    """What is free for work below the cohort, and what it could reclaim."""
    pool = cohort.pools[key]
    return max(pool.available(), 0), pool.owed() if kind.reclaims else 0
