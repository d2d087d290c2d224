"""Many preemptors at once: they share their trials, and no step of the scorer grows with the crowd."""

from random import Random

import pytest
from msgspec.structs import replace

from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events.work import Request
from moorage.placement.diagnosis import Diagnosis
from moorage.placement.preemption import Preemption
from moorage.scorer.core import Scorer
from tests.placement.bench import Bench
from tests.simulator.support import ZONE, manifest, node, pod

LOW = {"app": "low"}
APART = {"labelSelector": {"matchLabels": LOW}, "topologyKey": ZONE}
ALONE_IN_ZONE = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}}


def full(nodes, pods=2):
    return [node(f"n{i}", pods) for i in range(nodes)] + [
        pod(f"low-{i}", on=f"n{i // pods}") for i in range(nodes * pods)
    ]


def choosing_from(nodes):
    """Profiles that stop once they have so many candidate nodes."""
    return (replace(Settings().profiles[0], min_candidate_nodes_percentage=0, min_candidate_nodes_absolute=nodes),)


def search(placer, shape, doomed=(), seed=0):
    placer.cluster.sync()
    placer.random.seed(seed)
    for uid in doomed:
        placer.cluster.assume_eviction(uid, 1)
    preemption = Preemption(placer, shape, Diagnosis(placer, shape))
    found = preemption.best()
    for uid in doomed:
        placer.cluster.assume_eviction(uid, -1)
    return (found.node, found.victims, found.violations) if found else preemption.message


def change(bench, random, doomed):
    name, where = f"low-{random.randrange(12)}", random.randrange(4)
    started = {"phase": "Running", "startTime": f"2026-01-{random.randint(10, 20)}T00:00:00Z"}
    match random.choice(["pod"] * 4 + ["start", "delete", "doom", "budget", "node"]):
        case "pod":
            labels = random.choice([LOW, {}])
            bench.see(pod(name, random.randint(1, 2), on=f"n{where}", priority=random.choice([0, 1, 9]), labels=labels))
        case "start" if known := bench.state.pods.get(name):
            cpu, shape = known.shape.requests["cpu"] // 1000, known.shape
            bench.see(pod(name, cpu, on=known.node, priority=shape.priority, labels=shape.labels, status=started))
        case "delete":
            bench.delete(pod(name))
        case "doom":
            doomed ^= {name}
        case "budget":
            fields = {"spec": {"selector": {"matchLabels": LOW}}, "status": {"disruptionsAllowed": random.randrange(3)}}
            bench.see(manifest("policy/v1", "PodDisruptionBudget", "few", **fields))
        case "node":
            bench.see(node(f"n{where}", random.randint(2, 4), zone=f"z{where % 2}"))


@pytest.mark.parametrize("most", [100, 2], ids=["all nodes", "two nodes"])
@pytest.mark.parametrize("spec", [{}, ALONE_IN_ZONE], ids=["plain", "anti-affinity"])
def test_a_search_finds_what_a_first_search_would_whatever_has_changed(spec, most):
    nodes = [node(f"n{i}", 3, zone=f"z{i % 2}") for i in range(4)]
    asks = {"x": (2, 5), "y": (3, 5), "z": (2, 1)}
    bench = Bench(
        *nodes,
        *(pod(name, cpu, priority=priority, spec=spec) for name, (cpu, priority) in asks.items()),
        profiles=choosing_from(most),
    )
    first, random, doomed, results = placer_for(bench.state, bench.settings, 0), Random(0), set(), []
    for _ in range(1500):
        change(bench, random, doomed)
        for name in asks:
            shape = bench.state.pods[name].shape
            first.trials.clear()
            results.append(search(bench.placer, shape, doomed))
            assert results[-1] == search(first, shape, doomed)
    assert {type(each) for each in results} == {tuple, str}


@pytest.mark.parametrize(("cpu", "saving"), [("1", 50), ("900m", 15)], ids=["the same shape", "another size"])
def test_the_next_preemptor_tries_only_the_nodes_that_have_changed_or_could_be_best(cpu, saving):
    bench = Bench(*full(50), pod("x", priority=5), pod("y", cpu, priority=5))
    cluster, costs = bench.placer.cluster, []
    cluster.sync()
    for name, doomed in ("x", ()), ("y", ("low-7",)):
        before = cluster.moves
        found = search(bench.placer, bench.state.pods[name].shape, doomed)
        costs.append(cluster.moves - before)
    assert found == ("n3", [], 0)
    assert costs[1] <= costs[0] / saving


@pytest.mark.parametrize(("cpu", "port"), [(2, False), (1, True)], ids=["larger", "wants a port"])
def test_a_node_that_suited_another_preemptor_does_not_count_toward_the_nodes_to_choose_from(cpu, port):
    def with_port(each):
        each["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        return each

    nodes = [node(f"n{i}", 2) for i in range(8)]
    good = [pod(f"low-{i}", 2, on=f"n{i}", priority=i) for i in (0, 4)]
    others = [i for i in range(8) if i % 4]
    middling = [pod(f"middling-{i}", on=f"n{i}", priority=5) for i in others]
    staying = [with_port(pod(f"high-{i}", on=f"n{i}", priority=99)) for i in others]
    y = pod("y", cpu, priority=9)
    bench = Bench(
        *nodes, *good, *middling, *staying, pod("x", priority=9), with_port(y) if port else y, profiles=choosing_from(2)
    )
    for seed in range(20):
        search(bench.placer, bench.state.pods["x"].shape, seed=seed)
        assert search(bench.placer, bench.state.pods["y"].shape, seed=seed)[0] == "n0"
        bench.placer.trials.clear()


@pytest.mark.parametrize(("pods_a_node", "count", "most_a_step"), [(1, 80, 64), (20, 30, 10)])
def test_a_scorer_answers_a_crowd_of_preemptors_in_order_and_a_few_at_a_time(pods_a_node, count, most_a_step):
    crowd = [f"high-{i}" for i in range(count)]
    # Pods of different priorities share no trials.
    bench = Bench(*full(100, pods_a_node), *(pod(name, priority=1000 - i) for i, name in enumerate(crowd)))
    scorer = Scorer(bench.state, bench.settings, 0)
    requests = [Request(workload=name, attempt=0, offset=bench.state.offset, owner="") for name in crowd]
    steps = [scorer.step(0.0, requests)]
    while steps[-1].wake_at is not None:
        steps.append(scorer.step(steps[-1].wake_at, []))
    proposals = [proposal for step in steps for proposal in step.work]
    assert [proposal.workload for proposal in proposals] == crowd
    assert len({victim for proposal in proposals for victim in proposal.victims}) == len(crowd)
    assert max(len(step.work) for step in steps) <= most_a_step
