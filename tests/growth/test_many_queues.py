"""A release costs the same however many queues could use it, and goes to the same workload."""

from random import Random

import pytest

from moorage.binder.commit.proposals import Proposals
from moorage.events.decisions import Refusal
from moorage.flavor_assigner.owners import Owners
from moorage.quota.crowds.calling import Crowd
from tests.benchmarks.backlogs import CROWDS, FAIR
from tests.growth.support import all_is, calls, records, run
from tests.simulator.support import cohort, flavor, job, node, priority_class, queues, simulate


def starts(result):
    return {each["name"]: (each["state"], each["admittedAt"]) for each in result["workloads"]}


@pytest.mark.parametrize("case", ["queues", "queues-nested-fair", "queues-alike-preempting-fair"])
def test_few_workloads_are_woken_in_vain(case):
    facts = [record.fact for record in records(case, 48)]
    assert sum(isinstance(each, Refusal) and not each.cleared for each in facts) < 3 * 4 * 48


@pytest.mark.parametrize("case", ["queues", "queues-alike-preempting-fair"])
def test_each_queue_costs_about_as_many_calls_in_a_larger_cohort(case):
    run(case, 4)
    assert calls(case, 60) < 3.9 * calls(case, 20)


# Among Jobs of all sizes that evict each other by share, the outcome turns on which is woken first in any cohort.
@pytest.mark.parametrize("case", [each for each in CROWDS if "alike" in each or "preempting-fair" not in each])
def test_calling_few_queues_starts_the_same_work_at_the_same_times(case):
    with all_is("small"):
        plain = starts(run(case, 12))
    assert starts(run(case, 12)) == plain


def test_a_sleeper_that_only_the_flavor_assigner_waits_for_is_woken_in_the_end(monkeypatch):
    """The binder is made to call only one queue at a time, as if its clock gave that one's head another plan."""
    update, call, in_binder = Proposals.receive, Crowd.call, []

    def receive(self, proposals):
        in_binder.append(True)
        update(self, proposals)
        in_binder.clear()

    monkeypatch.setattr(Proposals, "receive", receive)
    monkeypatch.setattr(Crowd, "call", lambda *given: call(*given)[: 1 if in_binder else None])
    objects = [node("n", 99), flavor("f"), cohort("all", {"f": {"cpu": 2}}), job("first", "q0", cpu=2, runtime="1m")]
    for index in range(10):
        objects += queues(f"q{index}", {"f": {"cpu": 0}}, cohortName="all")
        objects.append(job(f"j{index}", f"q{index}", submit="1s"))
    started = {name: at for name, (_, at) in starts(simulate(objects)).items() if at}
    assert started.keys() == {"j0", "j1"}
    assert started["j0"] > 60


def tight(seed):
    """Nested cohorts with limits, weights, two flavors and priorities, in which many Jobs end at the same moment."""
    random = Random(seed)

    def quota():
        own = random.randint(0, 4)
        limits = random.choice([{}, {}, {"borrowingLimit": random.randint(0, 4)}, {"lendingLimit": own // 2}])
        return {"cpu": {"nominalQuota": own} | limits}

    objects = [node("n", 999, pods=999), flavor("f"), flavor("g"), priority_class("p0", 0), priority_class("p1", 1)]
    objects += cohort("all", {"f": {"cpu": 4}}), cohort("left", parent="all"), cohort("right", parent="all")
    for index in range(10):
        spec = {"cohortName": random.choice(["all", "left", "right"]), "fairSharing": {"weight": random.choice([1, 2])}}
        if seed % 3 == 2 and random.random() < 0.5:
            spec["preemption"] = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
        objects += queues(f"q{index}", {name: quota() for name in random.choice(["f", "f", "fg"])}, **spec)
    for index in range(50):
        timing = {"runtime": f"{random.randint(1, 6)}m", "submit": f"{random.choice([0, 0, 0, 70, 130])}s"}
        priority = random.choice(["p0", "p0", "p1"])
        objects.append(
            job(f"j{index}", f"q{random.randrange(10)}", 1, random.randint(1, 4), priority_class=priority, **timing)
        )
    return objects


@pytest.mark.parametrize("seed", range(12))
def test_so_it_does_with_limits_weights_and_flavors(seed):
    config = FAIR if seed % 2 else None
    with all_is("small"):
        plain = starts(simulate(tight(seed), config=config))
    assert starts(simulate(tight(seed), config=config)) == plain


def test_trees_with_unanswered_requests_have_the_lowest_numbers_and_keep_them():
    owners = Owners()
    assert [owners.number(*each) for each in ("a1", "b2", "a3", "c4")] == [0, 1, 0, 2]
    for workload in "12":
        owners.answered(workload)
    assert [owners.number(*each) for each in ("d5", "a6", "b7")] == [1, 0, 3]
