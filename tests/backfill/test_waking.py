"""Work that a reservation holds back sleeps through the releases that cannot help it, and through no others."""

from itertools import groupby
from random import Random

import pytest

from moorage.config.settings import Settings
from moorage.events.decisions import Refusal
from moorage.query.forecast import Forecasts
from moorage.query.snapshot import Snapshot
from moorage.solver import unqueued
from moorage.state.fold import State
from tests.benchmarks.backlogs import PREEMPTING, backfill
from tests.simulator.support import logged, pod

TIME_0 = 1704067200


def pods_with_limits(seed):
    random = Random(seed)
    limits = [{"activeDeadlineSeconds": random.randint(200, 2000)} for _ in range(12)]
    return [pod(f"p{i}", random.randint(2, 12), submit="30s", runtime="3m", spec=each) for i, each in enumerate(limits)]


def can_start(forecasts, workload):
    if workload.queued:
        return forecasts.of(workload).admissible
    found = forecasts.room.beside(workload, None, lambda: unqueued.solve(forecasts.placer, workload))
    return found is not None


@pytest.mark.parametrize("spec", [{}, {"preemption": PREEMPTING}], ids=["", "preempting"])
@pytest.mark.parametrize(("short", "tenants"), [("quota", 1), ("nodes", 1), ("nodes", 3), ("both", 3)])
@pytest.mark.parametrize("seed", range(2))
def test_nothing_sleeps_that_a_full_search_would_start(seed, short, tenants, spec):
    state, asleep = State(), 0
    log = logged(backfill(48, short, tenants, seed, **spec), pods_with_limits(seed))
    for at, entries in groupby(log, key=lambda entry: round(entry[1])):
        for offset, _, record in entries:
            state.apply(offset, record)
        held_back = [key for key in state.eased_refusals if state.refusals[key].held_back_at is not None]
        if held_back and state.reservations:
            forecasts = Forecasts(Snapshot(state, [], Settings(), None, TIME_0 + at, whole=True))
            sleepers = [next(iter(state.classes.members(key).values())) for key in held_back]
            assert [each.name for each in sleepers if can_start(forecasts, each)] == [], f"at {at} s"
            asleep += len(sleepers)
    assert asleep > 10


@pytest.mark.parametrize("short", ["quota", "nodes"])
def test_a_drain_writes_a_few_refusals_for_each_workload(short):
    facts = [record.fact for _, _, record in logged(backfill(200, short))]
    assert 0 < sum(isinstance(each, Refusal) and not each.cleared for each in facts) <= 5 * 200
