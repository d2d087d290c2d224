"""The order of tenants in a cohort tree that has a tenantOrder. Each cohort picks among its own children."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import inf

from moorage.model.extension_points import TenantOrder
from moorage.model.policy_views import Tenant
from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Node, Queue, Trial
from moorage.quota.order import Head
from moorage.state.policy.guard import Comparable, Guarded, Policies, PolicyError, comparable
from moorage.state.policy.views import view_of


class TenantSorter:
    """For one cycle."""

    def __init__(self, policies: Policies, queueing: Queueing, last_turn: Callable[[str], int]) -> None:
        self._policies = policies
        self._queueing = queueing
        self._last_turn = last_turn
        self._failed: set[Node] = set()
        # How many each ClusterQueue has been given.
        self.rounds = Counter[str]()

    def order(self, heads: Sequence[Head]) -> Iterator[Head]:
        left = list(heads)
        while left:
            winner = self._winner(left, depth=1)
            left = [head for head in left if head is not winner]
            yield winner

    def _winner(self, heads: list[Head], depth: int) -> Head:
        if len(heads) == 1:
            return heads[0]
        children: dict[Node, list[Head]] = {}
        for head in heads:
            children.setdefault(head.queue.path[-1 - depth], []).append(head)
        winners = [(child, self._winner(members, depth + 1)) for child, members in children.items()]
        keys = self._keys(heads[0].queue.path[-depth], [(self._view(*each), each[1]) for each in winners])
        return min(zip(keys, winners, strict=True), key=lambda each: (each[0], each[1][1].workload.default_order))[1][1]

    def _keys(self, cohort: Node, tenants: list[tuple[Tenant, Head]]) -> list[Comparable]:
        if cohort not in self._failed and (order := self._order_of(cohort)):
            try:
                return [order.ask(head.queue.name, partial(_key, tenant)) for tenant, head in tenants]
            except PolicyError:
                self._failed.add(cohort)
        if self._queueing.fair_sharing:
            return [(tenant.round, tenant.borrows, tenant.share) for tenant, _ in tenants]
        return [(tenant.round, tenant.borrowing_level) for tenant, _ in tenants]

    def _order_of(self, cohort: Node) -> Guarded[TenantOrder] | None:
        named = ((node.name, node.tenant_order) for node in cohort.path if node.tenant_order)
        name, choice = next(named, ("", self._queueing.tenant_order))
        order = self._policies.tenant_order(name, choice) if choice else None
        return order if isinstance(order, Guarded) else None

    def _view(self, node: Node, head: Head) -> Tenant:
        with Trial(head.queue.tree) as trial:
            trial.add(head.queue, head.draft.usage)
            borrows, (weightless, share) = node.borrows(head.draft.usage), node.share()
        return Tenant(
            name=node.name,
            weight=node.weight,
            head=view_of(head.workload),
            round=self.rounds[head.queue.name],
            borrowing_level=head.draft.level,
            borrows=borrows,
            share=inf if weightless else share,
            last_turn=max(self._last_turn(each.name) for each in node.walk() if isinstance(each, Queue)),
        )


def _key(tenant: Tenant, policy: TenantOrder) -> Comparable:
    return comparable(policy.tenant_key(tenant))
