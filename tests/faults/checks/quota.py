"""Cohort arithmetic, for CPU. A queue's or cohort's balance is its quota, less its usage, plus what it is lent."""

from collections import defaultdict
from math import inf


class Quotas:
    def __init__(self, queues, cohorts):
        """Specs by name."""
        self._specs = {("queue", name): spec for name, spec in queues.items()}
        self._specs |= {("cohort", name): spec for name, spec in cohorts.items()}
        self._children = defaultdict(list)
        for member in self._specs:
            self._children[self._parent(member)].append(member)

    def flavors(self, queue):
        return list(self._quotas(("queue", queue)))

    def nominal(self, queue, flavor):
        return self._amount(("queue", queue), flavor, "nominalQuota", 0)

    def root(self, queue):
        return self._path(("queue", queue))[-1]

    def allow(self, used, queue, flavor, amount):
        """It may take no balance on its way to the root below its floor. `used` is by queue and flavor."""
        more = used.copy()
        more[queue, flavor] += amount
        for member in self._path(("queue", queue)):
            floor = -self._amount(member, flavor, "borrowingLimit", inf) if self._parent(member) else 0
            if self._balance(member, flavor, more) < min(floor, self._balance(member, flavor, used)):
                return False
        return flavor in self.flavors(queue)

    def _balance(self, member, flavor, used):
        children = self._children[member]
        lent = (min(self._balance(c, flavor, used), self._amount(c, flavor, "lendingLimit", inf)) for c in children)
        own = used[member[1], flavor] if member[0] == "queue" else 0
        return self._amount(member, flavor, "nominalQuota", 0) - own + sum(lent)

    def _parent(self, member):
        spec = self._specs.get(member, {})
        name = spec.get("cohortName") or spec.get("parentName")
        return name and ("cohort", name)

    def _path(self, member):
        return [member, *self._path(parent)] if (parent := self._parent(member)) else [member]

    def _quotas(self, member):
        groups = self._specs.get(member, {}).get("resourceGroups", ())
        return {flavor["name"]: flavor["resources"][0] for group in groups for flavor in group["flavors"]}

    def _amount(self, member, flavor, field, default):
        cores = self._quotas(member).get(flavor, {}).get(field)
        return default if cores is None else int(cores) * 1000
