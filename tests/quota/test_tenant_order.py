"""The default order of tenants, the built-in policies that stand for it, and the fallback from a policy that fails."""

from random import Random

import pytest
from msgspec.structs import replace

from moorage.model.policies import PolicyChoice, Registry
from moorage.policies import Policy
from moorage.policies.builtin import Classic, DominantResourceShare
from moorage.quota.cohort_tree import Trial
from moorage.quota.tenant_order import Head, TenantSorter
from moorage.state.policy.guard import Policies
from tests.policies.odd import Broken
from tests.quota.support import FAIR, Books, cpus, queue, random_books, random_workload
from tests.simulator.support import cohort


class FailsLate(Policy, frozen=True):
    """Prefers the newest head, and raises when the cohort east's head is from the queue x."""

    def tenant_key(self, tenant):
        return -tenant.head.queued_at / ((tenant.name, tenant.head.cluster_queue) != ("east", "x"))


def head_of(books, workload):
    drafts = books.ledger.plans_for(workload).drafts
    return Head(books.ledger.queue(workload.cluster_queue), workload, drafts[0]) if drafts else None


def order(books, heads, policy=None):
    """The queues of the heads in order. Each head is charged as it is picked, as the flavor assigner does."""
    policies = Policies(Registry([Classic, DominantResourceShare, Broken, FailsLate]))
    queueing = replace(books.queueing, tenant_order=PolicyChoice(policy) if policy else None)
    names = []
    with Trial(heads[0].queue.tree) as trial:
        for head in TenantSorter(policies, queueing, lambda name: 0).order(heads):
            trial.add(head.queue, head.draft.usage)
            names.append(head.queue.name)
    assert bool(policies.take_failures()) == (policy in ("Broken", "FailsLate") and len(heads) > 1)
    return names


@pytest.mark.parametrize("seed", range(100))
def test_the_default_the_built_in_policy_and_the_fallback_agree(seed):
    random = Random(seed)
    books, names = random_books(random)
    built_in = "DominantResourceShare" if books.queueing.fair_sharing else "Classic"
    for _ in range(10):
        heads = [head for name in names if (head := head_of(books, random_workload(random, books, [name])))]
        for tree in dict.fromkeys(head.queue.tree for head in heads):
            ours = [head for head in heads if head.queue.tree is tree]
            default = order(books, ours)
            assert sorted(default) == [head.queue.name for head in ours]
            assert order(books, ours, built_in) == order(books, ours, "Broken") == default
        if heads:
            workload = random.choice(heads).workload
            books.admit(workload, books.ledger.plans_for(workload).plans[0])


@pytest.mark.parametrize("policy", [None, "DominantResourceShare", "Broken"])
def test_tenants_of_weight_zero_go_last_and_by_how_much_they_borrow(policy):
    weights = {"x": 0, "y": 0, "z": 1}
    members = [queue(name, 0, cohort="all", fairSharing={"weight": weight}) for name, weight in weights.items()]
    books = Books(cohort("all", cpus(a=20)), *members, queueing=FAIR)
    heads = [head_of(books, books.workload(name, cpu)) for name, cpu in {"x": 3, "y": 2, "z": 9}.items()]
    assert order(books, heads, policy) == ["z", "y", "x"]


def test_after_a_policy_fails_the_remaining_heads_have_the_default_order():
    members = [queue(name, 1, cohort=parent) for name, parent in zip("vwxy", ["all"] * 2 + ["east"] * 2, strict=True)]
    books = Books(cohort("east", parent="all"), *members)
    heads = [head_of(books, books.workload(name)) for name in "vwxy"]
    # The root's policy picks y, and fails only when x becomes the head of east.
    assert order(books, heads, "FailsLate") == ["y", "v", "w", "x"]
