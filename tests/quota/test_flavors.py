"""Which flavors get a plan, and in what order."""

import pytest
from msgspec.structs import replace

from moorage.model.selectors import having
from moorage.model.taints import Toleration
from tests.quota.support import Books, cpus, queue, tiered
from tests.simulator.support import flavor, resource_group

LENDER = queue("lender", {each: {"cpu": 100, "memory": 100} for each in "abc"}, cohort="all")


def crowded(**spec):
    """For 2 cpu: a must preempt, b must borrow, and c is free."""
    quotas = cpus(a={"nominalQuota": 2, "borrowingLimit": 0}, b=0, c=2)
    books = Books(LENDER, queue("x", quotas, cohort="all", within="LowerPriority", **spec))
    books.run("low", "x", 2, priority=-1)
    return books


@pytest.mark.parametrize(
    ("fungibility", "order"),
    [
        ({}, "bca"),
        ({"whenCanBorrow": "TryNextFlavor"}, "cba"),
        ({"whenCanPreempt": "MayStopSearch"}, "abc"),
        ({"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "MayStopSearch"}, "acb"),
        ({"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}, "cab"),
    ],
)
def test_in_order_is_steered_by_fungibility(fungibility, order):
    plans = crowded(flavorFungibility=fungibility).assignment("x", 2).plans
    assert "".join(plan.name for plan in plans) == order
    assert {plan.name: plan.victims for plan in plans} == {"a": ("low",), "b": (), "c": ()}


@pytest.mark.parametrize("strategy", ["MinimizeBorrowing", "LowestCost"])
def test_under_the_new_strategies_any_fit_beats_any_preemption(strategy):
    books = crowded(flavorAssignmentStrategy=strategy, flavorFungibility={"whenCanPreempt": "MayStopSearch"})
    books.apply(flavor("b", costPerHour={"cpu": 9}))
    assert books.flavors("x", 2) == ["c", "b", "a"]


def test_preferring_preemption_borrows_when_there_is_nobody_to_preempt():
    rules = {"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}
    books = Books(
        queue("x", cpus(a=2, b=0), cohort="all", flavorFungibility=rules), queue("y", cpus(a=0, b=9), cohort="all")
    )
    books.run("borrower", "y", 2)
    assert books.flavors("x", 2) == ["b"]


@pytest.mark.parametrize(
    ("quotas", "order"),
    [
        ({"a": (0, 4), "b": (1, 1), "c": (2, 2)}, "cba"),
        ({"a": (2, 2), "b": (2, 4), "c": (3, 2)}, "bca"),
        ({"a": (4, 4), "b": (9, 9), "c": (4, 4)}, "abc"),
    ],
    ids=["largest share", "then the mean", "then list order"],
)
def test_minimize_borrowing_compares_the_share_of_the_request(quotas, order):
    quotas = {name: {"cpu": cpu, "memory": memory} for name, (cpu, memory) in quotas.items()}
    books = Books(LENDER, queue("x", quotas, cohort="all", flavorAssignmentStrategy="MinimizeBorrowing"))
    assert "".join(books.flavors("x", 4, memory=4)) == order


def test_what_a_queue_has_borrowed_already_does_not_count_against_a_request():
    books = Books(LENDER, queue("x", cpus(a=1, b=1), cohort="all", flavorAssignmentStrategy="MinimizeBorrowing"))
    books.run("much", "x", 50)
    books.run("little", "x", 1, on="b")
    assert books.flavors("x", 4) == ["a", "b"]


def test_lowest_cost_depends_on_the_workload_then_on_borrowing():
    dear_memory, dear_cpu = {"cpu": "0.01", "memory": "0.02"}, {"cpu": "0.05", "memory": "0.001"}
    quotas = {"a": {"cpu": 0, "memory": "1Ti"}, **{each: {"cpu": 99, "memory": "1Ti"} for each in "bc"}}
    books = Books(
        LENDER,
        *map(lambda name, prices: flavor(name, costPerHour=prices), "abc", [dear_memory, dear_memory, dear_cpu]),
        queue("x", quotas, cohort="all", flavorAssignmentStrategy="LowestCost"),
    )
    assert books.flavors("x", 8, memory="16Gi") == ["b", "a", "c"]
    assert books.flavors("x", 8, memory="17Gi") == ["c", "b", "a"]


@pytest.mark.parametrize(
    ("strategy", "order"), [(None, "bac"), ("MinimizeBorrowing", "bac"), ("InOrder", "abc"), ("LowestCost", "abc")]
)
def test_the_strategy_works_within_the_highest_tier_that_fits(strategy, order):
    made = tiered(queue("x", cpus(a=1, b=3, c=9), cohort="all", flavorAssignmentStrategy=strategy), 2, 2, 1)
    books = Books(LENDER, flavor("b", costPerHour={"cpu": 1}), made)
    assert "".join(books.flavors("x", 4)) == order


@pytest.mark.parametrize("strategy", ["InOrder", "MinimizeBorrowing", "LowestCost"])
def test_a_lower_tier_that_fits_beats_preempting_in_a_higher(strategy):
    spec = {"flavorAssignmentStrategy": strategy, "flavorFungibility": {"whenCanPreempt": "MayStopSearch"}}
    books = Books(tiered(queue("x", cpus(a=2, b=2, c=2), within="LowerPriority", **spec), 3, 2, 1))
    books.run("on-a", "x", 2, priority=-1)
    books.run("on-b", "x", 2, priority=-1, on="b")
    assert books.flavors("x", 2) == ["c", "a", "b"]


def test_each_flavor_that_is_passed_over_has_its_reason():
    books = Books(
        flavor("a", nodeTaints=[{"key": "spot", "effect": "NoSchedule"}]),
        flavor("b", nodeLabels={"zone": "west"}),
        flavor("d"),
        queue("x", cpus(a=9, b=9, c=1, d=2)),
    )
    books.run("w", "x", 1, on="d")
    east = {"node_selector": having({"zone": "east", "disk": "ssd"})}
    assert books.assignment("x", 2, spec=east).passed_over == (
        ("a", "untolerated taint spot"),
        ("b", "its node labels do not match the pod's node affinity/selector"),
        ("c", "it could never fit: the pod asks for 2 cpu, more than the whole quota of 1"),
        ("d", "insufficient unused quota for cpu (2 asked, 1 more needed)"),
    )
    assert books.flavors("x", 2, spec=east | {"tolerations": (Toleration("spot", "Exists"),)}) == ["a"]


def test_some_reasons_hold_for_the_whole_queue():
    books = Books(queue("x", 4))
    reasons = {
        "it could never fit: ClusterQueue x does not cover gpu, memory": books.workload("x", memory=1, gpu=1),
        "LocalQueue default/y does not exist": books.workload("y"),
        "its class is missing": replace(books.workload("x"), problem="its class is missing"),
    }
    for reason, workload in reasons.items():
        assert books.ledger.plans_for(workload)[:3] == ((), (("", reason),), None)
    assert books.flavors("x", memory=0) == ["a"]


def two_groups(first, second):
    return queue("x", 0, resourceGroups=[resource_group(first), resource_group(second)])


def test_resource_groups_combine_unless_their_labels_conflict():
    pools = [flavor(name, nodeLabels={"pool": pool}) for name, pool in [("a", "p"), ("c", "q")]]
    books = Books(*pools, flavor("d"), two_groups(cpus(a=4, b=1), {"c": {"gpu": 2}, "d": {"gpu": 1}}))
    assert books.flavors("x", 1, gpu=1) == ["a+d", "b+c", "b+d"]
    assert books.flavors("x", 1) == ["a", "b"]
    assignment = books.assignment("x", 2, gpu=2)
    assert not assignment.plans
    assert "no combination of flavors" in assignment.passed_over[-1][1]


def test_plans_are_bounded():
    first, second = ([f"{letter}{index}" for index in range(20)] for letter in "fg")
    books = Books(
        *map(flavor, first + second), two_groups({f: {"cpu": 1} for f in first}, {g: {"gpu": 1} for g in second})
    )
    names = books.flavors("x", 1, gpu=1)
    assert (names[0], len(names), len(set(names))) == ("f0+g0", 256, 256)


def test_later_pod_sets_see_what_earlier_ones_took():
    books = Books(queue("x", cpus(a=4, b=2)))
    (plan,) = books.assignment("x", [({"cpu": 1}, 1), ({"cpu": 2}, 2)]).plans
    assert [share.flavors["cpu"] for share in plan.shares] == ["b", "a"]


def test_full_size_comes_first_even_by_preempting_and_then_the_most_that_fits_each_flavor():
    books = Books(flavor("d"), queue("x", cpus(a=3, b=5, c=8, d=1), within="LowerPriority"))
    books.run("low", "x", 8, on="c", priority=-1)
    plans = books.assignment("x", 1, pods=8, min_count=2).plans
    assert [(plan.name, plan.shares[0].count, plan.victims) for plan in plans] == [
        ("c", 8, ("low",)),
        ("b", 5, ()),
        ("a", 3, ()),
    ]
