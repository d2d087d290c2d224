"""The arithmetic of a cohort tree. `usage` is a Counter by ClusterQueue and quota key."""

from collections import Counter, defaultdict
from fractions import Fraction
from functools import cache

from tests.oracle.model import Quota

_NONE = Quota()


def usage_of(running):
    usage = Counter()
    for each in running:
        usage.update(charged(each.queue, each.usage))
    return usage


def charged(queue, amounts):
    return Counter({(queue, key): amount for key, amount in amounts.items()})


class Tree:
    def __init__(self, tenants):
        self._tenants = tenants
        self._children = defaultdict(list)
        for name, tenant in tenants.items():
            self._children[tenant.parent].append(name)
        self._keys = {key for tenant in tenants.values() for key in tenant.quotas}
        self.quota = cache(self._quota)

    def path(self, name):
        """From this tenant up to its root."""
        return [name, *self.path(parent)] if (parent := self._tenants[name].parent) else [name]

    def branches(self, one, other):
        """The path of each up to, and without, their common ancestor. None if they are in different trees."""
        ours, theirs = self.path(one), self.path(other)
        if ours[-1] != theirs[-1]:
            return None
        return [name for name in ours if name not in theirs], [name for name in theirs if name not in ours]

    def _quota(self, name, key):
        """Its own nominal quota, and what its children lend."""
        lent = (self.quota(child, key) - self._withheld(child, key) for child in self._children[name])
        return self._stated(name, key).nominal + sum(lent)

    def used(self, name, key, usage):
        drawn = (max(0, self.used(child, key, usage) - self._withheld(child, key)) for child in self._children[name])
        return usage[name, key] + sum(drawn)

    def is_over(self, name, keys, usage):
        """Whether it is beyond its quota on any of these keys."""
        return any(self.used(name, key, usage) > self.quota(name, key) for key in keys)

    def available(self, name, key, usage):
        """It is negative where quota has been lowered below what is in use."""
        quota, used, withheld = self.quota(name, key), self.used(name, key, usage), self._withheld(name, key)
        if not (parent := self._tenants[name].parent):
            return quota - used
        limit = quota - withheld - max(0, used - withheld) + self._stated(name, key).borrowing_limit
        return max(0, withheld - used) + min(self.available(parent, key, usage), limit)

    def short(self, name, amounts, usage):
        """The quota keys of which less is available than these amounts."""
        return {key for key, amount in amounts.items() if amount > max(0, self.available(name, key, usage))}

    def share(self, name, usage):
        """What it borrows of its dominant resource, by weight. A borrower of weight 0 is above all others."""
        tenant, borrowed, lendable = self._tenants[name], Counter(), Counter()
        for key in self._keys:
            borrowed[key[1]] += max(0, self.used(name, key, usage) - self.quota(name, key))
            lendable[key[1]] += self.available(tenant.parent, key, Counter())
        ratio = max((Fraction(borrowed[each], total) for each, total in lendable.items() if total), default=0)
        return (False, Fraction(ratio) / tenant.weight) if tenant.weight else (ratio > 0, ratio)

    def _stated(self, name, key):
        return self._tenants[name].quotas.get(key, _NONE)

    def _withheld(self, name, key):
        return max(0, self.quota(name, key) - self._stated(name, key).lending_limit)
