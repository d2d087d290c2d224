"""Which tenant goes first, among the heads of the ClusterQueues in one cohort tree.

The order is a tournament. Each cohort compares its children by the best head below each, using its tenantOrder policy.
A cohort that has no policy, or whose policy has failed, uses the default order, which is Kueue's.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from heapq import heappop, heappush
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from moorage.model.extension_points import TenantOrder
from moorage.model.policy_views import Tenant
from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Node, Queue, Usage
from moorage.quota.flavors.search import PlanDraft
from moorage.state.pending_workload import DefaultSortKey, PendingWorkload
from moorage.state.policy.guard import Comparable, Guarded, Policies, PolicyError, comparable
from moorage.state.policy.views import view_of


class Head(NamedTuple):
    """The next workload of a ClusterQueue, with the plan that it prefers."""

    queue: Queue
    workload: PendingWorkload
    draft: PlanDraft


class _Figures(Struct):
    """The fields of `Tenant` that the default order reads. A whole `Tenant` is slow to build for every head."""

    round: int
    borrowing_level: int
    borrows: bool = False
    share: float = 0.0
    zero_weight_share: float = 0.0


def by_borrowing_level(tenant: Tenant | _Figures) -> tuple[int, int]:
    """Kueue's classic order: one workload from each queue in a round, and those that need not borrow first."""
    return tenant.round, tenant.borrowing_level


def by_share(tenant: Tenant | _Figures) -> tuple[bool, float, float]:
    """Kueue's order within a round under fair sharing: tenants that need not borrow, and then the lowest share."""
    return tenant.borrows, tenant.share, tenant.zero_weight_share


def default_key(node: Node, below: Node, usage: Usage, level: int, *, fair: bool) -> tuple[Any, ...]:
    """The tenant's place among its siblings in one round of the default order, if `below` admitted this usage next."""
    return by_share(_measured(node, below, usage, level)) if fair else (level,)


def _measured(node: Node, below: Node, usage: Usage, level: int, round: int = 0) -> _Figures:
    # The tenant is measured with the head charged. This runs for every head, and a Trial would be slower.
    below.add(usage)
    figures = _Figures(round, level, node.borrows(usage), *node.share())
    below.add(usage, -1)
    return figures


class TenantSorter:
    """Orders heads during one cycle. A policy that fails is not asked again for that cohort until the next cycle."""

    def __init__(self, policies: Policies, queueing: Queueing, last_turn: Callable[[str], int]) -> None:
        self._policies = policies
        self._queueing = queueing
        self._last_turn = last_turn
        self._failed: set[Node] = set()
        # By ClusterQueue, the value of `Tenant.round`. Only a caller that sorts again after each pick raises it.
        self.rounds = defaultdict[str, int](int)

    def order(self, heads: Sequence[Head]) -> Iterable[Head]:
        """The heads, best first. Quota that the caller charges for one counts in the choice of the next."""
        queueing = self._queueing
        if len(heads) > 1 and (queueing.fair_sharing or queueing.tenant_order or heads[0].queue.tree.orders_tenants):
            return self._with_fallback(heads)
        # Fast path. The classic key depends only on the head, so one sort gives the same order as the tournament.
        return sorted(heads, key=lambda h: (by_borrowing_level(_Figures(0, h.draft.level)), h.workload.default_order))

    def _with_fallback(self, heads: Sequence[Head]) -> Iterator[Head]:
        """If a policy fails, the tournament starts again with the remaining heads and without that policy."""
        left = {head.workload.id: head for head in heads}
        while left:
            with suppress(PolicyError):
                for head in self._tournament(list(left.values()), depth=1):
                    yield left.pop(head.workload.id)

    def _tournament(self, heads: Sequence[Head], depth: int) -> Iterator[Head]:
        """Orders heads that are all below one cohort. That cohort is at `depth` in the tree, where the root is at 1."""
        policy = self._policy_of(heads[0].queue.path[-depth])
        children: dict[Node, list[Head]] = {}
        for head in heads:
            children.setdefault(head.queue.path[-1 - depth], []).append(head)
        heap: list[tuple[Comparable, DefaultSortKey, Head, Node, Iterator[Head]]] = []

        def enter(child: Node, winners: Iterator[Head]) -> None:
            if head := next(winners, None):
                heappush(heap, (self._key(child, head, policy), head.workload.default_order, head, child, winners))

        for child, members in children.items():
            enter(child, self._tournament(members, depth + 1) if len(members) > 1 else iter(members))
        while heap:
            _, _, head, child, winners = heappop(heap)
            yield head
            # Charging a head changes only its own child's share, so the other keys in the heap are still right.
            enter(child, winners)

    def _policy_of(self, cohort: Node) -> Guarded[TenantOrder] | None:
        """The cohort's own tenantOrder, or else its nearest ancestor's, or else the Configuration's."""
        named = ((node.name, node.tenant_order) for node in cohort.path if node.tenant_order)
        name, choice = next(named, ("", self._queueing.tenant_order))
        order = self._policies.tenant_order(name, choice) if choice and cohort not in self._failed else None
        return order if isinstance(order, Guarded) else None

    def _key(self, node: Node, head: Head, policy: Guarded[TenantOrder] | None) -> Comparable:
        """The sort key of the tenant `node` among its siblings, if it admits `head` next."""
        queue, workload, draft = head
        figures = _measured(node, queue, draft.usage, draft.level, self.rounds[queue.name])
        if not policy:
            return (figures.round, by_share(figures)) if self._queueing.fair_sharing else by_borrowing_level(figures)
        turn = max(self._last_turn(each.name) for each in node.walk() if isinstance(each, Queue))
        view = Tenant(name=node.name, weight=node.weight, head=view_of(workload), last_turn=turn, **asdict(figures))
        try:
            return policy.ask(queue.name, lambda order: comparable(order.tenant_key(view)))
        except PolicyError:
            self._failed.add(node.path[1])
            raise
