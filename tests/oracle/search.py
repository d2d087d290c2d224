"""Every way for a workload to start: each count, each choice of flavors and each set of victims."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations, product

from tests.oracle.model import Plan
from tests.oracle.nodes import assignment
from tests.oracle.policy import Policy


def plans(cluster, pending):
    """Those with the most pods first."""
    groups = cluster.tenants[pending.queue].groups
    choices = [list(_flavor_choices(groups, shape)) for shape in pending.shapes]
    fewer = range(pending.counts[0] - 1, pending.min_count - 1, -1) if pending.min_count else ()
    for counts in [pending.counts, *((count,) for count in fewer)]:
        for flavors in product(*choices):
            yield Plan(flavors, counts)


def _flavor_choices(groups, shape):
    needed = [(asked, flavors) for resources, flavors in groups if (asked := shape.requests.keys() & resources)]
    for chosen in product(*(flavors for _, flavors in needed)):
        choice = {resource: flavor for (asked, _), flavor in zip(needed, chosen, strict=True) for resource in asked}
        if choice.keys() == shape.requests.keys():
            yield choice


def required_start(cluster, pending, *, in_any_order=False):
    """A plan with the most pods that the workload must be able to start with, and its victims. None if it may wait.

    With `in_any_order`, a plan counts only if its quota is freed in whatever order the borrowers are taken.
    """
    for plan in plans(cluster, pending):
        search = Search(cluster, pending, plan)
        if search.must_start() and (not in_any_order or search.frees_quota_in_any_order()):
            return plan, next(search.valid_sets())
    return None


def on_flavors(shape, node_labels):
    """The shape with these labels of its flavors, as pairs, added to its node selector."""
    selector = dict(shape.node_selector)
    for key, value in node_labels:
        selector[key] = {value}.intersection(selector.get(key, [value]))
    return replace(shape, node_selector=selector)


class Search:
    """For one plan."""

    def __init__(self, cluster, pending, plan):
        self._cluster, self._pending, self.plan = cluster, pending, plan
        self._shapes = [
            on_flavors(shape, [label for flavor in flavors.values() for label in cluster.flavors[flavor].items()])
            for shape, flavors in zip(pending.shapes, plan.flavors, strict=True)
        ]

    @cached_property
    def policy(self):
        return Policy(self._cluster, self._pending, self.plan.usage(self._pending.shapes))

    def suits_its_flavors(self):
        """False if a pod's node selector contradicts the labels of its flavors."""
        return all(all(shape.node_selector.values()) for shape in self._shapes)

    def must_start(self):
        return next(self.valid_sets(), None) is not None and self.can_free_quota_alone()

    def fault(self, victims, nodes=None):
        """Why the workload cannot start by evicting just these, on the given nodes of each pod set or else on any."""
        if not self.policy.has_quota(victims):
            return "its quota does not fit"
        if not self.policy.allows(victims):
            return "policy does not allow these victims"
        if not self.has_nodes(victims, nodes):
            return "its pods do not fit"
        return None

    def spare_victims(self, victims, nodes=None):
        return [each for each in victims if not self.fault([other for other in victims if other is not each], nodes)]

    def valid_sets(self):
        """The smallest first."""
        everyone = self.policy.candidates
        # Only spread can be made worse by an eviction. Without it, what fails with everyone gone fails with fewer.
        unspread = [replace(shape, spread=()) for shape in self._shapes]
        if self.policy.has_quota(everyone) and self.has_nodes(everyone, shapes=unspread):
            yield from (victims for victims in _subsets(everyone) if not self.fault(victims))

    def can_free_quota_alone(self):
        policy = self.policy
        holders = [each for each in policy.candidates if policy.short & each.usage.keys()]
        return any(policy.has_quota(each) and policy.allows(each, for_quota_only=True) for each in _subsets(holders))

    def frees_quota_in_any_order(self):
        policy = self.policy
        holders = [each for each in policy.candidates if policy.short & each.usage.keys()]
        others = [each for each in holders if each.queue != self._pending.queue]
        own = [each for each in holders if each.queue == self._pending.queue]
        if policy.has_quota(own):
            return True

        def frees(gone):
            more = [each for each in others if each not in gone and policy.may_go_after(gone, each)]
            return policy.has_quota([*gone, *own]) or (bool(more) and all(frees([*gone, each]) for each in more))

        return frees([])

    def has_nodes(self, victims, nodes=None, shapes=None):
        placed = [pod for each in self._cluster.running if each not in victims for pod in each.pods]
        return assignment(self._cluster.nodes, placed, shapes or self._shapes, self.plan.counts, nodes) is not None


def _subsets(items):
    return (subset for size in range(len(items) + 1) for subset in combinations(items, size))
