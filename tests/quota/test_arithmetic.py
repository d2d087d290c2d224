"""Quota in a cohort tree, and the ledger that follows it."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from moorage.events import facts
from moorage.events.records import delete
from moorage.events.work import Share
from moorage.model.quantity import LARGEST
from moorage.quota.ledger import Ledger
from tests.quota.support import FAIR, Books, cpus, queue
from tests.quota.worlds import KEYS, breaches, random_tenants
from tests.simulator.support import cohort, flavor

CPU = "a", "cpu"


def test_lending_and_borrowing_limits_bound_what_is_available():
    books = Books(
        queue("x", {"nominalQuota": 10, "lendingLimit": 4}, cohort="all"),
        queue("y", {"nominalQuota": 6, "borrowingLimit": 3}, cohort="all"),
    )
    books.run("w", "x", 9)
    x, y = (books.ledger.queue(name).pools[CPU] for name in "xy")
    assert (x.withheld, x.parent.quota, x.parent.used) == (6000, 10000, 3000)
    assert (x.available(), y.available()) == (7000, 7000)
    assert (x.potential, y.potential) == (16000, 9000)


@settings(max_examples=100, deadline=None)
@given(st.randoms(use_true_random=True))
def test_a_workload_is_given_plans_for_exactly_the_flavors_that_break_no_limit(random):
    tenants = random_tenants(random, preemption=False)
    books = Books(*(tenant.manifests() for tenant in tenants.values()))
    names = [name for name, tenant in tenants.items() if tenant.is_queue]
    running = {}
    for _ in range(25):
        name, resource, size = random.choice(names), random.choice(KEYS)[1], random.randint(1, 5)
        workload = books.workload(name, [({resource: size}, 1)])
        usage = sum(running.values(), Counter())
        wanted = {each: Counter({(name, each, resource): size}) for each in "ab"}
        plans = books.ledger.plans_for(workload).plans
        assert {plan.name for plan in plans} == {each for each in "ab" if not breaches(tenants, usage + wanted[each])}
        if plans:
            books.admit(workload, plans[0])
            running[workload.id] = wanted[plans[0].name]
        if running and random.random() < 0.3:
            books.finish(id := random.choice(sorted(running)))
            del running[id]
        if random.random() < 0.1:
            books.apply(random.choice(list(tenants.values())).manifests())


def test_a_cohorts_own_quota_is_extra_to_its_members():
    books = Books(cohort("all", cpus(a=5)), queue("x", 2, cohort="all"))
    assert books.flavors("x", 7) == ["a"]
    assert books.assignment("x", 8).passed_over == (
        ("a", "it could never fit: the pod asks for 8 cpu, more than the 7 that its queue can have or borrow"),
    )


def test_usage_above_a_lowered_quota_blocks_new_work_until_it_drains():
    books = Books(queue("x", 8))
    books.run("big", "x", 5)
    books.run("small", "x", 2)
    books.apply(queue("x", 4))
    books.finish("small")
    assert books.flavors("x", 1) == []
    books.finish("big")
    assert books.flavors("x", 4) == ["a"]


def test_a_deleted_queue_takes_its_quota_and_its_usage_out_of_the_cohort_and_brings_both_back():
    books = Books(queue("x", 4, cohort="all"), queue("y", 4, cohort="all"))
    books.run("w", "x", 7)
    books.write(delete(facts.ClusterQueue, "x"))
    assert (books.flavors("y", 4), books.flavors("y", 5)) == (["a"], [])
    books.apply(queue("x", 4, cohort="all"))
    assert (books.flavors("y", 1), books.flavors("y", 2)) == (["a"], [])


def test_usage_of_a_flavor_that_is_no_longer_listed_counts_as_borrowed():
    books = Books(queue("x", cpus(a=4, b=4), cohort="all"), queue("y", 4, cohort="all"))
    books.run("w", "x", 3)
    books.apply(queue("x", cpus(b=4), cohort="all"))
    assert books.flavors("y", 2) == []
    books.finish("w")
    assert books.flavors("y", 4) == ["a"]


def test_a_queue_that_moves_takes_its_usage_along():
    books = Books(queue("x", 1, cohort="old"), queue("y", 4, cohort="old"), queue("z", 4, cohort="new"))
    books.run("w", "x", 3)
    assert (books.flavors("y", 4), books.flavors("z", 4)) == ([], ["a"])
    books.apply(queue("x", 1, cohort="new"))
    assert (books.flavors("y", 4), books.flavors("z", 4)) == (["a"], [])


def test_only_the_edited_tree_is_rebuilt():
    books = Books(queue("x", 4, cohort="left"), queue("y", 4, cohort="right"))
    x, y = map(books.ledger.queue, "xy")
    books.run("w", "x", 1)
    books.finish("w")
    books.apply(queue("y", 5, cohort="right"))
    assert books.ledger.queue("x") is x
    assert books.ledger.queue("y") is not y


def test_a_cycle_of_cohorts_stops_its_members_until_it_is_broken():
    books = Books(cohort("p", parent="q"), cohort("q", parent="p"), queue("x", 4, cohort="p"))
    message = "ClusterQueue x is inactive: Cohort p is its own ancestor"
    assert books.ledger.inactive("x") == ("Unknown", message)
    assert books.assignment("x")[:3] == ((), (("", message),), None)
    assert books.ledger.status("Cohort", "p") == {"fairSharing": {"weightedShare": 0}}
    books.apply(cohort("q"))
    assert (books.ledger.inactive("x"), books.flavors("x")) == (None, ["a"])


def test_an_inactive_queue_gives_kueues_reason():
    books = Books(queue("x", 1, stopPolicy="Hold"), queue("y", cpus(nowhere=1)))
    assert books.ledger.inactive("x") == ("Stopped", "ClusterQueue x is stopped")
    assert books.ledger.inactive("y") == (
        "FlavorNotFound",
        "ClusterQueue y is inactive: ResourceFlavor nowhere does not exist",
    )


def test_an_assumed_plan_counts_until_it_is_forgotten_and_is_never_counted_twice():
    books = Books(queue("x", 4))
    workload = books.workload("x", 3)
    plan = books.ledger.plans_for(workload).plans[0]
    books.ledger.assume(workload, plan)
    assert books.flavors("x", 2) == []
    books.ledger.forget(workload.id)
    assert books.flavors("x", 4) == ["a"]
    books.ledger.assume(workload, plan)
    books.admit(workload, plan)
    books.ledger.assume(workload, plan)
    assert books.flavors("x", 1) == ["a"]
    books.ledger.forget(workload.id)
    assert books.flavors("x", 2) == []
    books.finish(workload.id)
    assert books.flavors("x", 4) == ["a"]


def test_status_has_totals_what_is_borrowed_and_the_weighted_share():
    books = Books(
        cohort("east", parent="all", fairSharing={"weight": 0}),
        queue("x", 2, cohort="east", fairSharing={"weight": 2}),
        queue("y", 7, cohort="all"),
        queueing=FAIR,
    )
    books.run("w", "x", "3500m")
    preemptor = books.workload("x")
    plan = books.ledger.plans_for(preemptor).plans[0]
    books.admit(preemptor, replace(plan, victims=("someone",)))
    for ledger in books.ledger, Ledger(books.state, FAIR):
        ledger.sync()
        assert ledger.status("ClusterQueue", "x") == {
            "flavorsReservation": [
                {"name": "a", "resources": [{"name": "cpu", "total": "4500m", "borrowed": "2500m"}]}
            ],
            "flavorsUsage": [{"name": "a", "resources": [{"name": "cpu", "total": "3500m", "borrowed": "1500m"}]}],
            "fairSharing": {"weightedShare": 139},
        }
        shares = [ledger.status("Cohort", name)["fairSharing"]["weightedShare"] for name in ("east", "all")]
        assert shares == [LARGEST, 0]


@pytest.mark.parametrize(
    "shares",
    [
        (),
        (Share(4, {"cpu": "a", "memory": "a"}),) * 2,
        (Share(5, {"cpu": "a", "memory": "a"}),),
        (Share(1, {"cpu": "a", "memory": "a"}),),
        (Share(4, {"cpu": "a"}),),
        (Share(4, {"cpu": "a", "memory": "b"}),),
        (Share(4, {"cpu": "a", "memory": "a", "pods": "a"}),),
        (Share(4, {"cpu": "b", "memory": "b"}),),
        (Share(4, {"cpu": "c", "memory": "c"}),),
    ],
    ids=["no shares", "two", "many", "few", "uncharged", "split", "uncovered", "tainted", "unlisted"],
)
def test_a_malformed_plan_is_not_allowed(shares):
    taint = {"key": "spot", "effect": "NoSchedule"}
    books = Books(flavor("b", nodeTaints=[taint]), queue("x", {each: {"cpu": 9, "memory": 9} for each in "ab"}))
    workload = books.workload("x", 1, memory=1, pods=4, min_count=2)
    (plan,) = books.ledger.plans_for(workload).plans
    assert books.ledger.allows(workload, plan)
    assert not books.ledger.allows(workload, replace(plan, shares=shares))


@pytest.mark.parametrize(
    "change",
    [
        lambda books: books.run("other", "x", 2),
        lambda books: books.apply(queue("x", 4, stopPolicy="Hold")),
        lambda books: books.write(delete(facts.Flavor, "a")),
        lambda books: books.write(delete(facts.ClusterQueue, "x")),
        lambda books: books.write(delete(facts.LocalQueue, "default/x")),
    ],
    ids=["quota taken", "stopped", "no flavor", "no ClusterQueue", "no LocalQueue"],
)
def test_a_stale_plan_is_not_allowed(change):
    books = Books(queue("x", 4))
    workload = books.workload("x", 3)
    (plan,) = books.ledger.plans_for(workload).plans
    change(books)
    assert not books.ledger.allows(workload, plan)


def test_running_work_is_charged_to_the_flavor_of_its_nodes_whatever_the_quota():
    labelled = [flavor(name, nodeLabels={"pool": name}) for name in "bc"]
    books = Books(*labelled, queue("x", cpus(a=9, b=9, c=0)), queue("y", cpus(b=9, c=9)))

    def inferred(name, labels):
        plan = books.ledger.infer(books.workload(name, 4, memory="1Gi"), labels)
        return plan and plan.shares[0].flavors

    assert inferred("x", {"pool": "c", "zone": "1"}) == {"cpu": "c"}
    assert inferred("x", {"pool": "other"}) == inferred("x", {}) == {"cpu": "a"}
    assert inferred("y", {"pool": "other"}) is inferred("missing", {}) is None
