"""Reservations among queues that lend to each other, or only share nodes."""

from tests.backfill.support import nodes, queue, starts, work
from tests.simulator.support import flavor, priority_class

SHARED = {"cohortName": "all"}


def cohort(count, a, b, strategy="BestEffortFIFO", **spec):
    return nodes(count), flavor("f"), queue("a", a, **SHARED), queue("b", b, strategy, **SHARED, **spec)


def test_kept_quota_is_lent_only_to_borrowers_that_will_be_gone_in_time():
    scene = work("running", 8, 100, 101, queue="a"), work("head", 8, 60, at=1, pods=2, queue="a")
    borrowers = work("short", 4, 5, 6, at=2, queue="b"), work("long", 4, 500, at=2, queue="b")
    assert starts(*cohort(9, 16, 0), *scene, *borrowers) == {"running": 0, "head": 100, "short": 2, "long": 160}


def test_a_head_that_would_borrow_does_not_keep_a_lender_from_its_own_quota():
    scene = work("running", 8, 100, 101, queue="a"), work("head", 8, 60, at=1, pods=2, queue="a")
    found = starts(*cohort(2, 8, 8), *scene, work("lenders", 8, 200, 201, at=2, queue="b"))
    assert found == {"running": 0, "head": 202, "lenders": 2}


def test_a_queue_outside_the_cohort_keeps_off_the_nodes():
    objects = nodes(2), flavor("f"), queue("a", 16), queue("b", 16, "BestEffortFIFO")
    scene = work("running", 8, 100, 101, queue="a"), work("head", 8, 60, at=1, pods=2, queue="a")
    assert starts(*objects, *scene, work("long", 1, 500, at=2, queue="b"))["long"] == 160


def test_two_heads_that_each_want_everything_go_one_after_the_other():
    for limit in (None, 101):
        running = work("x", 8, 100, limit, queue="a"), work("y", 8, 50, limit, queue="b")
        heads = (
            work("first", 8, 60, limit, at=1, pods=2, queue="a"),
            work("second", 8, 60, limit, at=2, pods=2, queue="b"),
        )
        objects = nodes(2), flavor("f"), queue("a", 16), queue("b", 16)
        found = starts(*objects, *running, *heads, work("long", 1, 500, at=3, queue="b"))
        assert found == {"x": 0, "y": 0, "first": 100, "second": 160, "long": 220}


def test_two_heads_that_both_borrow_do_not_each_hold_half():
    running = work("x", 8, 100, 101, queue="a"), work("y", 8, 50, 51, queue="b")
    heads = work("first", 8, 60, 61, at=1, pods=2, queue="a"), work("second", 8, 60, 61, at=2, pods=2, queue="b")
    assert starts(*cohort(9, 8, 8, "Backfill"), *running, *heads) == {"x": 0, "y": 0, "first": 100, "second": 160}


def test_a_borrower_that_could_preempt_the_holder_is_not_held_back():
    rules = {"reclaimWithinCohort": "LowerPriority", "borrowWithinCohort": {"policy": "LowerPriority"}}
    scene = work("running", 4, 100, 101, queue="a"), work("head", 8, 60, at=1, pods=2, queue="a")
    urgent = work("urgent", 8, 200, at=2, queue="b", priority_class="high")
    objects = *cohort(2, 12, 4, preemption=rules), priority_class("high", 1)
    assert starts(*objects, *scene, urgent)["urgent"] == 2
    assert starts(*objects, *scene, work("plain", 8, 200, at=2, queue="b"))["plain"] == 160
