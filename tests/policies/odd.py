"""Policies as users might write them, some by mistake."""

import math
import sys

from msgspec.structs import replace

from moorage.policies import Policy, Retry


def _mutate(view):
    view.labels["moorage.dev/queue-name"] = "other"


def _assign(view):
    view.priority = 5


MISTAKES = {
    "raises": lambda view: 1 / 0,
    "exits": lambda view: sys.exit(3),
    "object": lambda view: object(),
    "nan": lambda view: math.nan,
    "mutates": _mutate,
    "assigns": _assign,
}


class Broken(Policy, frozen=True):
    how: str = "raises"

    def sort_key(self, workload):
        return MISTAKES[self.how](workload)

    def tenant_key(self, tenant):
        return MISTAKES[self.how](tenant.head)

    def reason_to_wait(self, demand, cluster):
        return MISTAKES[self.how](demand)

    def order_flavors(self, demand, flavors):
        return MISTAKES[self.how](demand)

    def victim_key(self, victim, now):
        return MISTAKES[self.how](victim)

    def after_eviction(self, workload, reason, retries):
        return MISTAKES[self.how](workload)


class ByTier(Policy, frozen=True):
    """Raises for a workload with no tier, and gives numbers for some and text for others."""

    def sort_key(self, workload):
        tier = workload.labels["tier"]
        return int(tier) if tier.isdecimal() else tier


class NewestFirst(Policy, frozen=True):
    def sort_key(self, workload):
        return -workload.queued_at


class Invents(Policy, frozen=True):
    def order_flavors(self, demand, flavors):
        return [replace(flavors[0], name="gold")]


class LabelledFlavor(Policy, frozen=True):
    def order_flavors(self, demand, flavors):
        return [each for each in flavors if each.name == demand.labels["flavor"]]


class Approved(Policy, frozen=True):
    def reason_to_wait(self, demand, cluster):
        return None if demand.labels.get("approved") else "it is not approved"


class Alphabetical(Policy, frozen=True):
    def tenant_key(self, tenant):
        return tenant.name


class Restless(Policy, frozen=True):
    def after_eviction(self, workload, reason, retries):
        return Retry()

    def after_refusal(self, workload, retries):
        return Retry(to_back=True)


class Gossips(Policy, frozen=True):
    def reason_to_wait(self, demand, cluster):
        for each in (running := cluster.running()):
            whose = f"of {each.labels.get('user')}, for {each.labels.get('project')}"
            return f"{len(running)} ahead: {each.namespace}/{each.name} {whose}."
        return None


class Blurts(Policy, frozen=True):
    def reason_to_wait(self, demand, cluster):
        for each in cluster.running():
            raise LookupError(each.name)
