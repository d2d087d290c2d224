"""On random clusters where all work runs to its limit and no more arrives, the latest time is the real start."""

from random import Random

import pytest

from tests.backfill.support import nodes
from tests.estimates.support import forecasts, full
from tests.simulator.support import GPU, flavor, priority_class, queues

STRATEGIES = ("BestEffortFIFO", "StrictFIFO", "Backfill")


def scene(random):
    """Pods fill whole nodes, or else there is one node, so that no start depends on which of two nodes was drawn."""
    is_one = random.random() < 0.4
    count, names = 1 if is_one else random.randint(3, 6), ["a", "b", "c"][: random.choice((1, 1, 2, 3))]
    objects = [*nodes(count), flavor("f"), *(priority_class(f"p{index}", index) for index in range(3))]
    for name in names:
        spec = {"queueingStrategy": random.choice(STRATEGIES), "preemption": {}}
        spec |= {"cohortName": "all"} if random.random() < 0.7 else {}
        if random.random() < 0.3:
            spec["preemption"]["withinClusterQueue"] = "LowerPriority"
        if "cohortName" in spec and random.random() < 0.3:
            spec["preemption"]["reclaimWithinCohort"] = "Any"
        objects += queues(name, {"f": {GPU: random.randint(4, 8) if is_one else 8 * random.randint(2, count)}}, **spec)
    for index in range(random.randint(6, 12)):
        size = {"gpus": random.randint(1, 4)} if is_one else {"gpus": 8, "pods": random.randint(1, 2)}
        options = {"queue": random.choice(names), "priority_class": f"p{random.randrange(3)}", **size}
        # No sum of some limits is near a sum of others, so no two ends fall together.
        objects.append(
            full(f"j{index}", limit=100 + 7 * index * index + random.randrange(7), at=int(index > 2), **options)
        )
    return objects


def errors(seed):
    """For the work that arrived last, by how many seconds each started after its latest time."""
    told = [each for each in forecasts(*scene(Random(seed))).values() if each["submittedAt"] and not each["evictions"]]
    assert all(each["estimatedStart"] <= each["latestStart"] for each in told)
    return [each["admittedAt"] - each["latestStart"] for each in told]


@pytest.mark.slow
def test_the_latest_time_is_the_real_start():
    """A few differ: services race when several queues wake at once, and a reservation never counts on victims."""
    found = [each for seed in range(50) for each in errors(seed)]
    assert len(found) > 250
    assert sum(abs(each) < 30 for each in found) >= 0.97 * len(found)
