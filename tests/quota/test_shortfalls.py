"""What must be released before a refused workload is judged again."""

from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from moorage.events.admissions import usage_of
from moorage.events.decisions import Shortfall
from tests.quota.support import Books, cpus, queue, random_books, random_workload


def test_each_flavor_says_how_much_is_short_and_whose_releases_count():
    quotas = cpus(a={"nominalQuota": 2, "borrowingLimit": 2}, b=2, c=1)
    books = Books(queue("x", quotas, cohort="all"), queue("y", cpus(a=9, b=4), cohort="all"))
    books.run("mine", "x", 2)
    books.run("theirs", "y", 5, on="b")
    assert books.assignment("x", 3).shortfalls == (Shortfall("a", "cpu", 1000, own=True), Shortfall("b", "cpu", 2000))


def test_no_release_helps_what_is_too_large_or_has_a_plan_for_every_flavor():
    books = Books(queue("x", 2))
    assert books.assignment("x", 3).shortfalls is books.assignment("x", 2).shortfalls is None


def test_what_it_could_evict_or_do_without_is_not_short():
    books = Books(queue("x", 8, within="LowerPriority"))
    books.run("low", "x", 2, priority=-1)
    books.run("high", "x", 6, priority=1)
    assert books.assignment("x", 1, pods=8, min_count=5).shortfalls == (Shortfall("a", "cpu", 3000, own=True),)


def test_a_queue_that_reclaims_waits_for_unused_quota_or_for_room_in_its_own():
    books = Books(queue("x", 4, cohort="all", reclaim="Any"), queue("y", 4, cohort="all"))
    books.run("mine", "x", 3)
    books.run("theirs", "y", 5)
    assert books.assignment("x", 3).shortfalls == (Shortfall("a", "cpu", 3000), Shortfall("a", "cpu", 2000, own=True))


def made_up(shortfall, queue, released):
    key = shortfall.flavor, shortfall.resource
    return shortfall.amount <= sum(used[key] for name, used in released if name == queue or not shortfall.own)


@pytest.mark.parametrize("seed", range(40))
def test_no_flavor_opens_before_a_shortfall_is_made_up(seed):
    random = Random(seed)
    books, names = random_books(random)
    watched = []
    for _ in range(40):
        workload = random_workload(random, books, names)
        assignment = books.ledger.plans_for(workload)
        leaving = []
        if assignment.shortfalls != ():
            watched.append((workload, assignment, []))
        if assignment.plans:
            leaving += assignment.plans[0].victims
            books.admit(replace(workload, id=f"copy of {workload.id}"), assignment.plans[0])
        if books.state.admissions and random.random() < 0.3:
            leaving.append(random.choice(sorted(books.state.admissions)))
        gone = [books.state.admissions[id] for id in dict.fromkeys(leaving)]
        books.finish(*leaving)
        for waiter, old, released in watched[-8:]:
            released += [(each.cluster_queue, Counter(usage_of(each.grants))) for each in gone]
            if not any(made_up(each, waiter.cluster_queue, released) for each in old.shortfalls or ()):
                assert {plan.name for plan in books.ledger.plans_for(waiter).plans} <= {plan.name for plan in old.plans}
