"""`replicas`: so many here, then so many there."""

import os
from collections import Counter
from itertools import product
from pathlib import Path
from random import Random

import msgspec
import pytest

from moorage.manifests import read_documents
from moorage.model.pods import Pod
from moorage.model.policies import Registry
from moorage.model.profiles import PlacementProfile
from moorage.placement.replicas import unfilled_targets
from moorage.policies.node_metric import NodeMetric
from tests.pipeline.world import scenario
from tests.placement.bench import PERF, Bench, counts, measured, plugin, profile, user, using
from tests.simulator.support import by_name, deployment, flavor, job, node, owned_by, pod, queues, simulate

EXAMPLE = Path(__file__).parents[2] / "examples" / "function-placement.yaml"
PI4 = {"model": "pi4"}
TARGETS = [{"nodeName": "named", "count": 2}, {"nodeSelector": PI4, "count": 3}]
QUEUE = [flavor("any"), *queues("q", {"any": {"cpu": 100}})]


def replicas(targets=TARGETS, **fields):
    return profile(replicas={"targets": targets, **fields})


def nodes(**named):
    return [node("named", **named), node("class", 8, labels=PI4), node("other", 8)]


def profiled(controller):
    controller["spec"]["template"]["metadata"] = controller["spec"]["template"].get("metadata", {}) | using()
    return controller


def placed(*objects):
    return counts(simulate(*objects)["pods"])


def test_the_example_is_placed_as_it_says():
    where = placed([document.content for document in read_documents(str(EXAMPLE))])
    assert (where["pi5-a"], where["pi4-a"] + where["pi4-b"], where["nuc-b"]) == (2, 3, 2)


@pytest.mark.parametrize(
    ("size", "overflow", "expected"),
    [
        (3, "Anywhere", {"named": 2, "class": 1}),
        (7, "Anywhere", {"named": 2, "class": 3, "other": 2}),
        (20, "Anywhere", {"named": 4, "class": 8, "other": 8}),
        (7, "Pending", {"named": 2, "class": 3, None: 2}),
    ],
)
def test_targets_fill_in_order_and_take_overflow_only_when_nothing_else_will(size, overflow, expected):
    assert placed(replicas(overflow=overflow), nodes(), profiled(deployment("f", size))) == expected


@pytest.mark.parametrize("cluster", [nodes(cpu=0), nodes(spec={"unschedulable": True}), nodes()[1:]])
@pytest.mark.parametrize(("overflow", "rest"), [("Anywhere", "other"), ("Pending", None)])
def test_a_target_that_is_full_cordoned_or_gone_is_passed_over(cluster, overflow, rest):
    assert placed(replicas(overflow=overflow), cluster, profiled(deployment("f", 5))) == {"class": 3, rest: 2}


def test_pods_are_counted_by_owner_unless_they_are_grouped_by_labels():
    both = [profiled(deployment(name, 2)) for name in "fg"]
    assert placed(replicas(), nodes(), both) == {"named": 4}
    assert placed(replicas(groupBy=["team"]), nodes(), both) == {"named": 2, "class": 2}


def test_a_node_may_be_in_several_targets():
    cluster = node("named", 8, labels=PI4), node("class", 1, labels=PI4), node("other")
    assert placed(replicas(TARGETS[::-1]), *cluster, profiled(deployment("f", 6)))["other"] == 1


def test_unfilled_targets_are_those_of_the_best_of_all_ways_to_count_the_pods():
    def filled(wanted, pods):
        ways = (Counter(way) for way in product(*(membership or [None] for membership in pods)))
        return max([min(way[target], count) for target, count in enumerate(wanted)] for way in ways)

    random = Random(0)
    kinds = [(), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]
    for _ in range(150):
        wanted, pods = [random.randrange(4) for _ in range(3)], random.choices(kinds, k=random.randrange(6))
        found, best = list(unfilled_targets(wanted, Counter(pods))), filled(wanted, pods)
        missing = {target: count - best[target] for target, count in enumerate(wanted) if count > best[target]}
        assert {each.target: each.missing for each in found} == missing
        for first, kind in product(found[:1], kinds):
            helps = filled(wanted, [*pods, kind])[first.target] > best[first.target]
            assert helps == any(target in kind for target in first.through)


def test_a_terminating_replica_gives_up_its_place_at_once():
    own = owned_by("ReplicaSet", "f")
    bench = Bench(replicas(TARGETS[:1], overflow="Pending"), *nodes(), user(meta=own))
    bench.see(*(user(name, on="named", meta=own) for name in "ab"))
    assert "3 node(s) couldn't take overflow from the filled targets of PlacementProfile p" in bench.refuse()
    bench.see(user("a", on="named", meta=own | {"deletionTimestamp": "2026-01-01T00:00:00Z"}))
    assert not bench.refused()
    assert bench.feasible() == {"named"}


def test_a_node_that_joins_a_target_takes_the_pod_that_waits():
    bench = Bench(replicas(TARGETS[1:], overflow="Pending"), node("a"), user())
    assert "weren't in an unfilled replica target" in bench.refuse()
    bench.see(node("a", labels=PI4))
    assert not bench.refused()
    assert bench.feasible() == {"a"}


def test_explain_names_the_target_whose_turn_it_is():
    bench = Bench(
        replicas(), *nodes(), user(), *(user(f"r{i}", on=on) for i, on in enumerate(["named"] * 2 + ["class"]))
    )
    reason = "node(s) weren't in the next replica target (model=pi4, with 1 of 3) of PlacementProfile p"
    assert {each.name: each.reasons for each in bench.explain().nodes} == {
        "class": [],
        "named": [reason],
        "other": [reason],
    }
    bench.see(replicas([{"nodeName": "named", "count": 3}]))
    assert bench.feasible() == {"named"}


def test_preemption_is_a_last_resort_and_takes_the_targets_in_order():
    full = [pod("dear", 4, on="named", priority=5), pod("cheap", 8, on="class", priority=1)]
    bench = Bench(replicas(), *nodes(), *full, user(priority=9))
    assert bench.feasible() == {"other"}
    bench.see(pod("cheapest", 8, on="other", priority=0))
    assert bench.explain().preemption.victims == ["default/dear"]


def test_preemptors_count_while_they_wait_for_their_victims():
    low, high = pod("low", on="named", priority=0, copies=4), user("high", priority=9, copies=3, submit="1m")
    pods = simulate(replicas(TARGETS[:1], overflow="Pending"), nodes(), low, high)["pods"]
    assert Counter((each["name"][:-2], each["state"]) for each in pods) == {
        ("low", "Running"): 2,
        ("low", "Preempted"): 2,
        ("high", "Running"): 2,
        ("high", "Pending"): 1,
    }


@pytest.mark.parametrize("selected", [False, True])
def test_each_queued_job_is_planned_and_placed_as_a_group_of_its_own(selected):
    jobs = [job(name, "q", 6) if selected else profiled(job(name, "q", 6)) for name in "jk"]
    it = profile(replicas={"targets": TARGETS}, **({"podSelector": {}} if selected else {}))
    result = simulate(it, nodes(cpu=8), QUEUE, jobs)
    for name in "jk":
        own = [each for each in result["pods"] if each["name"].startswith(name)]
        assert counts(own) == {"named": 2, "class": 3, "other": 1}
        assert by_name(result["workloads"])[name]["evictions"] == 0


def test_a_job_larger_than_its_targets_takes_no_quota_if_overflow_is_pending():
    (workload,) = simulate(replicas(overflow="Pending"), nodes(), QUEUE, profiled(job("j", "q", 6)))["workloads"]
    assert workload["state"] == "Pending"
    assert "only 5 of 6 pods fit" in workload["message"]


def test_a_queued_job_waits_for_a_missing_profile_and_takes_no_quota():
    @scenario(replicas(), nodes(), QUEUE, profiled(job("j", "q", 3)))
    async def _(world):
        world.store.remove(world.store.all(PlacementProfile)[0])
        world.start()
        await world.settle()
        assert [job.waiting for job in world.state.controllers.values()] == ["there is no PlacementProfile 'p'"]
        assert world.charged_cpu() == 0
        world.store.create(msgspec.convert(replicas(), PlacementProfile))
        await world.settle()
        assert Counter(world.nodes_by_pod().values()) == {"named": 2, "class": 1}


@pytest.mark.parametrize("seed", range(int(os.environ.get("MOORAGE_SEEDS", "6"))))
def test_counts_are_exact_with_several_lagging_scorers(seed):
    # Pods of different owners go to different scorers, which cannot see each other's proposals.
    functions = [profiled(deployment(f"f{index}", 2)) for index in range(4)]
    grouped = profile(
        replicas={"targets": TARGETS, "groupBy": ["team"]}, **plugin("score", "NodeMetric", 10, annotation=PERF)
    )
    cluster = (
        measured("named", 99, cpu=8),
        measured("class", 98, cpu=8, labels=PI4),
        measured("slow", 1),
        measured("fast", 2),
    )
    options = {"seed": seed, "scorers": 3, "max_lag": 0.5, "fault_rate": 0.05, "policies": Registry([NodeMetric])}

    @scenario(grouped, *cluster, *functions, **options)
    async def _(world):
        world.start()
        for _ in range(3):
            await world.settle()
            assert Counter(world.nodes_by_pod().values()) == {"named": 2, "class": 3, "fast": 3}
            for victim in world.random.sample(world.store.all(Pod), 4):
                world.store.remove(victim)
            await world.lag()
            world.restart(world.random.randrange(len(world.services)))
