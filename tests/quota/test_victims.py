"""Who is evicted for quota, under each policy."""

from random import Random

import pytest
from msgspec.structs import replace

from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import ChargeState
from tests.quota.support import FAIR, FINAL, INITIAL, Books, queue, random_books, random_workload
from tests.simulator.support import cohort


@pytest.mark.parametrize(
    ("policy", "for_one", "for_two"),
    [("Never", None, None), ("LowerPriority", ["low"], None), ("LowerOrNewerEqualPriority", ["low"], ["low", "newer"])],
)
def test_within_a_queue(policy, for_one, for_two):
    books = Books(queue("x", 3, within=policy))
    books.run("older", "x")
    workloads = [books.workload("x", cpu) for cpu in (1, 2, 3)]
    books.run("newer", "x")
    books.run("low", "x", priority=-1)
    assignments = map(books.ledger.plans_for, workloads)
    assert [list(each.plans[0].victims) if each.plans else None for each in assignments] == [
        for_one,
        for_two,
        None,
    ]


def test_the_latest_of_the_lowest_go_and_none_that_could_be_spared():
    books = Books(queue("x", 7, within="LowerPriority"))
    for name, cpu, priority in [("early", 1, 1), ("late", 1, 1), ("big", 5, 2)]:
        books.run(name, "x", cpu, priority=priority)
    assert books.victims("x", 1, priority=3) == ["late"]
    assert books.victims("x", 5, priority=3) == ["big"]


def lent(**policy):
    """x has lent 2 of its 4 cpu, to work of priority 5."""
    books = Books(queue("x", 4, cohort="all", **policy), queue("y", 2, cohort="all"))
    for name in "y1", "y2", "y3", "y4":
        books.run(name, "y", priority=5)
    return books


@pytest.mark.parametrize(
    ("policy", "priority", "victims"),
    [("Never", 9, None), ("LowerPriority", 5, None), ("LowerPriority", 6, ["y4", "y3"]), ("Any", 0, ["y4", "y3"])],
)
def test_reclaiming_within_a_cohort(policy, priority, victims):
    assert lent(reclaim=policy).victims("x", 4, priority=priority) == victims


@pytest.mark.parametrize(
    ("rule", "priority", "victims"),
    [
        (None, 9, None),
        ({"policy": "LowerPriority"}, 6, ["borrower"]),
        ({"policy": "LowerPriority"}, 5, None),
        ({"policy": "LowerPriority", "maxPriorityThreshold": 5}, 9, ["borrower"]),
        ({"policy": "LowerPriority", "maxPriorityThreshold": 4}, 9, None),
    ],
)
def test_evicting_in_order_to_borrow(rule, priority, victims):
    books = Books(
        queue("x", 1, cohort="all", reclaim="Any", borrow=rule),
        queue("y", 0, cohort="all"),
        cohort("all", {"a": {"cpu": 3}}),
    )
    books.run("borrower", "y", 3, priority=5)
    assert books.victims("x", 2, priority=priority) == victims


def test_a_cohorts_quota_is_reclaimed_from_outside_it_but_not_from_a_sibling():
    books = Books(
        cohort("east", {"a": {"cpu": 4}}, parent="all"),
        queue("x", 0, cohort="east", reclaim="Any"),
        queue("sibling", 0, cohort="east"),
        queue("outsider", 0, cohort="all"),
    )
    books.run("far", "outsider", 2, priority=9)
    books.run("near", "sibling", 2, priority=-9)
    assert (books.victims("x", 2), books.victims("x", 3)) == (["far"], None)


def test_workloads_of_a_stopped_queue_are_not_victims():
    books = lent(reclaim="Any")
    books.apply(queue("y", 2, cohort="all", stopPolicy="Hold"))
    assert books.victims("x", 4) is None


@pytest.mark.parametrize("policy", ["Never", "LowerPriority"])
def test_one_that_is_being_evicted_is_taken_first_whatever_its_priority(policy):
    books = Books(queue("x", 3, within=policy))
    books.run("low", "x", priority=-1)
    books.run("high", "x", priority=9)
    books.evict("high")
    assert (books.victims("x", 1), books.victims("x", 2)) == ([], ["high"])


def test_a_victims_quota_is_not_given_away_twice():
    books = Books(queue("x", 4, within="LowerPriority"))
    books.run("early", "x", 2, priority=-1)
    books.run("late", "x", 2, priority=-1)
    first, second = books.workload("x", 2), books.workload("x", 2)
    (plan,) = books.ledger.plans_for(first).plans
    books.ledger.assume(first, plan)
    assert not books.ledger.allows(second, plan)
    assert books.victims("x", 2) == ["early"]
    books.ledger.forget(first.id)
    assert books.victims("x", 2) == ["late"]


def test_the_recheck_refuses_victims_that_policy_protects_and_ignores_those_that_have_gone():
    books = lent(reclaim="Any")
    books.apply(queue("elsewhere", 1))
    books.run("stranger", "elsewhere")
    books.run("own", "x", priority=-1)
    workload = books.workload("x", 3)
    (plan,) = books.ledger.plans_for(workload).plans

    def allows(*victims):
        return books.ledger.allows(workload, replace(plan, victims=victims))

    assert allows("y1", "y2")
    assert allows("y1", "y2", "y2", "unknown")
    assert not allows("y1")
    assert not allows("y1", "y2", "y3")
    assert not allows("y1", "own")
    assert not allows("y1", "y2", "stranger")
    books.finish("y1")
    assert allows("y1", "y2")


def test_victims_for_nodes_stop_where_a_queue_stops_borrowing():
    books = lent(reclaim="Any", within="LowerPriority")
    books.run("own", "x", priority=-1)
    workload = books.workload("x", 1)
    (plan,) = books.ledger.plans_for(workload).plans
    with books.ledger.choosing_victims(workload, plan) as chosen:
        taken = [each.id for each in chosen.rules.candidates() if chosen.try_add(each)]
    assert (plan.victims, taken) == ((), ["y4", "y3", "own"])


def test_a_set_of_victims_that_kueues_order_misses_is_found():
    """Taking the newest first, y stops borrowing with only 2 cpu freed."""
    books = Books(
        queue("x", 0, cohort="all", reclaim="Any", borrow={"policy": "LowerPriority"}),
        queue("y", 3, cohort="all"),
        cohort("all", {"a": {"cpu": 2}}),
    )
    for name, cpu in ("big", 3), ("small", 1), ("newest", 1):
        books.run(name, "y", cpu)
    assert books.victims("x", 3, priority=1) == ["big"]


def sharing(*strategies, weight=1):
    members = [queue(name, 0, cohort="all", reclaim="Any", within="LowerPriority") for name in "yz"]
    x = queue("x", 0, cohort="all", reclaim="Any", within="LowerPriority", fairSharing={"weight": weight})
    return Books(cohort("all", {"a": {"cpu": 12}}), x, *members, queueing=Queueing(fair_sharing=strategies))


def test_fair_sharing_takes_from_whoever_borrows_most_until_shares_meet():
    books = sharing(FINAL, INITIAL)
    for index in range(12):
        name = "y" if index < 8 else "z"
        books.run(f"{name}{index}", name)
    assert books.victims("x", 4) == ["y7", "y6", "y5", "y4"]
    assert books.victims("x", 5) is None


@pytest.mark.parametrize(
    ("strategies", "weight", "victims"),
    [
        ([FINAL], 1, None),
        ([INITIAL], 1, ["big"]),
        ([FINAL, INITIAL], 1, ["big"]),
        ([FINAL], 2, ["big"]),
        ([INITIAL], 0, None),
    ],
)
def test_each_fair_sharing_strategy_compares_weighted_shares(strategies, weight, victims):
    books = sharing(*strategies, weight=weight)
    books.run("small", "y", 2, priority=1)
    books.run("big", "y", 10)
    assert books.victims("x", 4) == victims


def test_nominal_quota_is_reclaimed_whatever_the_shares():
    books = Books(
        queue("x", {"a": {"cpu": 4, "gpu": 0}}, cohort="all", reclaim="Any"),
        queue("y", {"a": {"cpu": 3, "gpu": 4}}, cohort="all"),
        queueing=FAIR,
    )
    books.run("greedy", "x", 0, gpu=4)
    books.run("borrower", "y", 4)
    assert books.victims("x", 4) == ["borrower"]


def test_the_share_test_must_hold_for_the_final_victims():
    """With `own` counted out, x would pass. But then it must really go, although there is room to keep it."""
    books = sharing(INITIAL)
    books.run("theirs", "y", 6)
    books.run("own", "x", 2, priority=-1)
    books.run("third", "z", 4)
    workload = books.workload("x", 5)
    assert [plan.victims for plan in books.ledger.plans_for(workload).plans] == [("own", "theirs")]
    assert not books.ledger.allows(workload, replace(books.ledger.infer(workload, {}), victims=("theirs",)))


def test_equals_do_not_evict_each_other():
    quotas = {"a": {"cpu": 0, "gpu": 0}}
    books = Books(
        cohort("all", {"a": {"cpu": 10, "gpu": 2}}),
        *(queue(name, quotas, cohort="all", reclaim="Any") for name in "xy"),
        queue("z", quotas, cohort="all", stopPolicy="Hold"),
        queueing=FAIR,
    )
    for name in "xy":
        books.run(f"{name}-gpu", name, 0, gpu=1)
    books.run("fixed", "z", 9)
    books.run("contested", "y", 1)
    assert books.victims("x", 1) is None


@pytest.mark.parametrize(
    ("times", "priority", "victims"), [((1, 9), 0, ["w"]), ((9, 1), 0, ["w"]), ((2, 2), 0, None), ((2, 2), 6, ["w"])]
)
def test_between_two_that_have_both_been_preempted_twice_reclaiming_goes_by_priority(times, priority, victims):
    books = Books(queue("x", 1, cohort="all", reclaim="Any"), queue("y", 0, cohort="all"))
    books.run("w", "y", priority=5, preempted=times[0])
    assert books.victims("x", priority=priority, preempted=times[1]) == victims


@pytest.mark.parametrize(
    ("times", "pod_priority", "victims"),
    [((1, 9), 0, ["w"]), ((9, 1), 0, ["w"]), ((2, 2), 4, None), ((2, 2), 5, ["w"])],
)
def test_between_two_that_have_both_been_preempted_twice_higher_pods_are_spared(times, pod_priority, victims):
    books = Books(queue("x", 1, within="LowerPriority"))
    books.run("w", "x", preempted=times[0], spec={"priority": 5})
    assert books.victims("x", priority=1, preempted=times[1], spec={"priority": pod_priority}) == victims


@pytest.mark.parametrize("seed", range(40))
def test_every_plan_passes_the_recheck_with_any_further_victims_that_the_rules_accept(seed):
    random = Random(seed)
    books, names = random_books(random)
    for _ in range(30):
        workload = random_workload(random, books, names)
        plans = books.ledger.plans_for(workload).plans
        for plan in plans:
            assert books.ledger.allows(workload, plan)
            with books.ledger.choosing_victims(workload, plan) as chosen:
                for each in map(books.ledger.charged, plan.victims):
                    if each.state is ChargeState.ADMITTED:
                        chosen.add(each)
                others = (each for each in chosen.rules.candidates() if each.id not in plan.victims)
                more = tuple(each.id for each in others if random.random() < 0.6 and chosen.try_add(each))
            assert books.ledger.allows(workload, replace(plan, victims=plan.victims + more))
        if plans:
            books.admit(workload, plans[0])
            for victim in plans[0].victims:
                random.choice([books.evict, books.finish])(victim)
