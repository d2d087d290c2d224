"""A Backfill queue's reservation, against a search that tries every time at which running work ends."""

from collections import Counter
from dataclasses import replace
from functools import cache
from random import Random

import pytest

from moorage.events.reservations import Reservation
from tests.oracle import manifests
from tests.oracle.cases import generate
from tests.oracle.search import Search, plans
from tests.simulator.support import logged

SEEDS = range(150)
DAY, TIME_0 = 86400, 1704067200


def without_preemption(case):
    never = {"within": "Never", "reclaim": "Never", "borrow_threshold": None, "stopped": False}
    tenants = {name: replace(each, **never) for name, each in case.cluster.tenants.items()}
    pending = replace(case.pending, shapes=tuple(replace(each, preempts=False) for each in case.pending.shapes))
    return case._replace(cluster=replace(case.cluster, tenants=tenants), pending=pending)


def fits(case, gone):
    """With the fewest pods that it can start with."""
    cluster = replace(case.cluster, running=tuple(each for each in case.cluster.running if each.name not in gone))
    counts = (case.pending.min_count,) if case.pending.min_count else case.pending.counts
    searches = (Search(cluster, case.pending, each) for each in plans(cluster, case.pending) if each.counts == counts)
    return any(each.suits_its_flavors() and each.policy.has_quota(()) and each.has_nodes(()) for each in searches)


def reserved_hour(case, ends):
    """Each running workload is given the limit that ends it at its hour."""
    objects = manifests.objects(case)
    for each in objects:
        if each["kind"] == "ClusterQueue":
            each["spec"]["queueingStrategy"] = "Backfill"
        elif each["kind"] in ("Job", "Pod") and (name := each["metadata"]["name"]) in ends:
            running = next(one for one in case.cluster.running if one.name == name)
            started = running.queued_at * 60 - DAY * (not running.protected) if running.queue else 0
            each["spec"]["activeDeadlineSeconds"] = round(ends[name] * 3600 - started) - 30
            each["status"] = each.get("status", {}) | ({} if running.queue else {"startTime": "2024-01-01T00:00:00Z"})
    facts = (record.fact for *_, record in logged(objects, config=manifests.configuration(case), until="10s"))
    times = [fact.at for fact in facts if isinstance(fact, Reservation)]
    return (times[-1] - TIME_0) / 3600 if times else None


@cache
def hours(seed):
    """What was reserved, and each hour at which the workload would fit. 0 is now."""
    case, random = without_preemption(generate(seed)), Random(seed)
    ends = {each.name: random.randint(1, 6) for each in case.cluster.running}
    possible = [hour for hour in sorted({0, *ends.values()}) if fits(case, [x for x in ends if ends[x] <= hour])]
    return reserved_hour(case, ends), possible


@pytest.mark.parametrize("seed", SEEDS)
def test_a_reservation_is_for_the_first_time_at_which_the_workload_would_fit(seed):
    reserved, possible = hours(seed)
    assert reserved == (min(possible, default=None) or None)


def test_the_cases_are_tight():
    kinds = Counter(min(hours(seed)[1], default=None) for seed in SEEDS)
    assert kinds[None] > 0
    assert sum(count for hour, count in kinds.items() if hour) > len(SEEDS) / 2
