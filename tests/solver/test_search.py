"""The search on clusters too large for the oracle, its preferences among victims, and its budget."""

from collections import Counter
from random import Random

import pytest

from moorage.model.notifications import GaveUp, listening
from moorage.solver import queued
from tests.simulator.support import (
    GPU,
    ZONE,
    by_name,
    flavor,
    job,
    logged,
    manifest,
    node,
    pod_group,
    priority_class,
    queues,
    simulate,
)

HOSTNAME = "kubernetes.io/hostname"
CLASSES = [priority_class(f"p{value}", value) for value in range(10)]
OWN = {"matchLabels": {"app": "gang"}}
RAN_OUT = "ran out of steps"


def tenant(name="q", gpus=10_000, within="LowerPriority", reclaim="Never", **spec):
    preemption = {"withinClusterQueue": within, "reclaimWithinCohort": reclaim}
    return queues(name, {"f": {"cpu": 100_000, GPU: gpus}}, preemption=preemption, **spec)


def run(*objects, **options):
    return by_name(simulate(flavor("f"), CLASSES, *objects, until="10m", **options)["workloads"])


def filler(name, place, gpus=1, priority=0, queue="q", **options):
    template = {"nodeSelector": {HOSTNAME: place}}
    return job(name, queue, gpus=gpus, priority_class=f"p{priority}", template=template, **options)


def gang(sizes, spec=None, **options):
    """A pod group with a member of each of these numbers of GPUs, which comes after the fillers."""
    options |= {"size": len(sizes), "labels": {"app": "gang"}, "priority_class": "p9", "submit": "1m", "spec": spec}
    return [each for i, gpus in enumerate(sizes) for each in pod_group("gang", "q", 1, gpus=gpus, first=i, **options)]


def peers(kind, key):
    terms = [{"topologyKey": key, "labelSelector": OWN}]
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}


def evicted(result):
    return sorted(name for name, each in result.items() if each["evictions"])


@pytest.mark.parametrize("seed", range(12))
def test_a_mixed_gang_that_fills_a_dozen_nodes_exactly_starts(seed):
    random, nodes, sizes = Random(seed), [], []
    for index in range(12):
        pods = random.choices([2, 3, 4, 5], k=random.randint(1, 3))
        nodes.append(node(f"n{index}", 64, gpus=sum(pods)))
        sizes += pods
    assert run(nodes, tenant(), gang(sizes))["gang"]["state"] == "Admitted"


def spread(*keys):
    common = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": OWN}
    return {"topologySpreadConstraints": [{"topologyKey": key, **common} for key in keys]}


@pytest.mark.parametrize(
    ("sizes", "spec"),
    [
        ([4] * 100 + [2] * 41, None),
        ([5] * 30 + [4] * 61, None),
        ([1] + [2] * 60, peers("podAntiAffinity", HOSTNAME)),
        ([1] + [8] * 20, peers("podAffinity", ZONE)),
        ([8] * 61, spread(ZONE)),
        ([8] * 61, spread(ZONE, HOSTNAME)),
    ],
    ids=["too many GPUs", "too few gaps", "one a node", "one zone", "spread", "spread twice"],
)
def test_a_large_gang_that_just_does_not_fit_is_told_so_and_is_not_searched_for_in_vain(sizes, spec):
    nodes = [node(f"n{index}", 64 + index, gpus=8, zone=f"z{index % 3}") for index in range(60)]
    found = run(nodes, tenant(), gang(sizes, spec))["gang"]
    assert found["state"] == "Pending"
    assert RAN_OUT not in found["message"]


def test_a_large_gang_takes_the_nodes_whose_jobs_have_the_lowest_priority():
    nodes = [node(f"n{index}", 64, gpus=4) for index in range(200)]
    # Every node has Jobs of the lowest priority, and one in five has no others.
    fillers = [filler(f"n{n}-{i}", f"n{n}", priority=bool(i == 0 and n % 5) * 3) for n in range(200) for i in range(4)]
    result = run(nodes, tenant(gpus=800), fillers, job("gang", "q", 40, gpus=4, priority_class="p9", submit="1m"))
    assert result["gang"]["state"] == "Admitted"
    assert evicted(result) == sorted(f"n{n}-{i}" for n in range(0, 200, 5) for i in range(4))


def test_a_same_zone_gang_clears_the_zone_that_costs_least():
    nodes = [node(f"n{index}", 64, gpus=8, zone=f"z{index // 10}") for index in range(50)]
    # The first zone has the one cheapest node, but the fourth is the cheapest in all.
    used = {index: 1 if index == 0 else 2 if index // 10 == 3 else 4 for index in range(50)}
    fillers = [filler(f"n{index}", f"n{index}", gpus) for index, gpus in used.items()]
    result = run(nodes, tenant(), fillers, gang([8] * 10, peers("podAffinity", ZONE)))
    assert evicted(result) == [f"n{index}" for index in range(30, 40)]


def two_full_nodes():
    return [node(name, 64, gpus=4) for name in "ab"]


def test_a_borrower_goes_before_the_queues_own_work_of_a_lower_priority():
    tenants = tenant(gpus=20, reclaim="Any", cohortName="all"), tenant("other", 0, cohortName="all")
    fillers = [filler("own", "a", 4), filler("borrower", "b", 4, priority=5, queue="other")]
    assert evicted(run(two_full_nodes(), *tenants, fillers, gang([4]))) == ["borrower"]


def test_work_that_a_disruption_budget_protects_goes_last():
    protected = filler("protected", "a", 4)
    protected["spec"]["template"]["metadata"] = {"labels": {"app": "db"}}
    spec = {"selector": {"matchLabels": {"app": "db"}}, "minAvailable": 1}
    objects = two_full_nodes(), tenant(), protected, filler("other", "b", 4, priority=5), gang([4])
    assert evicted(run(*objects)) == ["protected"]
    assert evicted(run(*objects, manifest("policy/v1", "PodDisruptionBudget", "db", spec=spec))) == ["other"]


def test_a_second_preemptor_uses_what_the_first_ones_victim_leaves_over():
    fillers = [job("wide", "q", 2, gpus=4, priority_class="p0"), filler("small", "c", 4, priority=1, submit="1s")]
    fillers[0]["spec"]["template"]["spec"]["nodeSelector"] = {"pool": "wide"}
    nodes = [node(name, 64, gpus=4, labels={"pool": "wide"}) for name in "ab"] + [node("c", 64, gpus=4)]
    urgent = [job(name, "q", gpus=4, priority_class="p9", submit=at) for name, at in (("x", "60s"), ("y", "65s"))]
    result = run(nodes, tenant(), fillers, urgent)
    assert (result["x"]["state"], result["y"]["state"], evicted(result)) == ("Admitted", "Admitted", ["wide"])


def test_a_reservation_does_not_start_before_its_quota_is_really_free():
    """Both share the quota of two victims, and one of those takes much longer to leave."""
    slow = filler("slow", "a", 3, priority=1)
    slow["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 200
    urgent = [
        job(name, "q", gpus=gpus, priority_class="p9", submit=at)
        for name, gpus, at in (("x", 2, "60s"), ("y", 2, "61s"), ("z", 2, "62s"))
    ]
    result = run(node("a", 64, gpus=99), tenant(gpus=6), slow, filler("quick", "a", 3), urgent)
    assert sorted(result[name]["admittedAt"] for name in "xyz") == [90, 261, 261]
    assert evicted(result) == ["quick", "slow"]


@pytest.fixture
def hard_gang(monkeypatch):
    """Pods of 4, 3 and 3 need a search on these nodes. Returns a function that sets the budget, and the objects."""

    def with_steps(steps):
        monkeypatch.setattr(queued, "_STEPS", steps)
        monkeypatch.setattr(queued, "_STEPS_PER_POD", 0)
        monkeypatch.setattr(queued, "_STEPS_PER_NODE", 0)
        return (
            [node("five", 64, gpus=5), node("six", 64, gpus=6), node("seven", 64, gpus=7)],
            tenant(),
            gang([4, 4, 3, 3, 2, 2]),
        )

    return with_steps


def test_a_search_that_runs_out_says_so_is_counted_and_is_tried_again_with_more(hard_gang):
    reports = []
    with listening(reports.append):
        entries = logged(flavor("f"), CLASSES, *hard_gang(1), until="10m")
    facts = [(now, record.fact) for _, now, record in entries if record.fact]
    refusals = [fact for _, fact in facts if type(fact).__name__ == "Refusal" and not fact.cleared]
    assert [(RAN_OUT in each.message, each.budget) for each in refusals] == [(True, 1), (True, 2)]
    assert Counter(each for each in reports if isinstance(each, GaveUp)) == {GaveUp("q"): 2}
    assert any(type(fact).__name__ == "Admission" for _, fact in facts)


def test_after_its_last_budget_a_workload_waits_for_a_change(hard_gang):
    entries = logged(flavor("f"), CLASSES, *hard_gang(0), until="1h")
    refusals = [record.fact for _, _, record in entries if record.tag == "refusal" and not record.fact.cleared]
    assert [each.retry_at is None for each in refusals] == [False, False, True]
