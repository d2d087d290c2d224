"""Estimates under budgets. `latest` checks each time against the real start."""

import pytest

from tests.budgets.support import DAY, cluster, gpu_hours, local_queue, two_flavors
from tests.estimates.support import forecasts, full, latest, minutes


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO", "Backfill"])
def test_each_renewal_lets_as_much_start_as_it_covers(strategy):
    arrivals = [full(f"j{index}", 8, 60, at=1) for index in range(5)]
    told = latest(cluster(gpu_hours(20), count=1, queueingStrategy=strategy), full("first", 8, 60), arrivals)
    assert told == {"j0": 60, "j1": DAY, "j2": DAY + 60, "j3": 2 * DAY, "j4": 2 * DAY + 60}


def test_the_likely_time_is_no_earlier_than_the_renewal():
    told = forecasts(cluster(gpu_hours(10)), full("first", 8, 60), full("next", 8, 60, at=1))["next"]
    assert minutes(told["estimatedStart"]) == minutes(told["latestStart"]) == DAY


def test_a_local_queues_budget_does_not_hold_up_the_others_in_a_strict_queue():
    objects = cluster(count=1, queueingStrategy="StrictFIFO"), local_queue("poor", [gpu_hours(10)])
    arrivals = full("stopped", 8, 60, queue="poor", at=1), full("other", 8, 60, at=1)
    assert latest(*objects, full("first", 8, 60, queue="poor"), *arrivals) == {"stopped": DAY, "other": 60}


def test_it_waits_for_a_flavor_that_its_budget_still_covers():
    running = full("spends", 8, 60), full("on-b", 8, 120)
    assert latest(two_flavors(gpu_hours(10, flavor="a")), *running, full("next", 8, 60, at=1)) == {"next": 120}


def test_a_holders_limit_is_committed_once_and_kept_from_work_behind_it():
    arrivals = full("head", 8, 30, pods=2, at=1), full("second", 8, 30, pods=2, at=1), full("short", 8, 20, at=61)
    told = latest(cluster(gpu_hours(25), queueingStrategy="Backfill"), full("first", 8, 60), *arrivals)
    assert told == {"head": 60, "second": 90, "short": DAY}
