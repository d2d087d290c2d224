"""Which node and which device the default profile takes, and devices in whole simulations."""

from pathlib import Path
from random import Random

import pytest
import yaml

from moorage.config.placing import placer_for
from moorage.placement.explanation import explain
from tests.backfill.support import work
from tests.claims.objects import asking, device_class, gpu, making, slice_of, template, wanting
from tests.claims.support import devices_by_pod, gpu_nodes
from tests.placement.bench import Bench
from tests.placement.support import run_explain
from tests.simulator.support import GPU, by_name, flavor, job, node, pod, queues, simulate

SHARED = [gpu(index, 10, shared=True) for index in range(2)]


def shares(*sizes):
    return [template(f"s{size}", asking(wanting(memory=size))) for size in set(sizes)]


def in_turn(*templates, cpu=1):
    return [pod(f"p{index}", cpu, spec=making(each), submit=f"{index}s") for index, each in enumerate(templates)]


def test_small_pods_leave_a_node_whole():
    result = simulate(gpu_nodes(4, 4), template("four", asking(wanting(4))), in_turn("one", "one", "one", "four"))
    assert len(devices_by_pod(result)) == 4


def test_a_share_goes_where_it_leaves_room_for_the_sizes_that_have_been_seen():
    # With 7 and 4 left, the tightest fit for 3 would leave 7 and 1, and so room for only one more 4.
    sizes = [4] * 6
    seen = [
        pod(f"seen-{i}", spec=making(f"s{size}") | {"nodeSelector": {"no": "node"}}) for i, size in enumerate(sizes)
    ]
    first = gpu(0, 7, shared=True), gpu(1, 4, shared=True)
    result = simulate(gpu_nodes(list(first)), shares(3, 4), seen, pod("x", spec=making("s3"), submit="1s"))
    assert devices_by_pod(result) == {"x": ["n0/gpu-0"]}


def test_a_pod_that_any_gpu_suits_leaves_the_rare_one():
    devices = [gpu(0, "80Gi"), gpu(1, "40Gi")]
    picky = pod("picky", spec=making("big") | {"nodeSelector": {"no": "node"}})
    result = simulate(gpu_nodes(devices), template("big", asking(wanting(memory="80Gi"))), picky, in_turn("one"))
    assert devices_by_pod(result) == {"p0": ["n0/gpu-1"]}


def test_partitions_fill_one_gpu_before_they_cut_another():
    def cut(parent, name, *slots):
        counters = {f"s{each}": {"value": 1} for each in slots}
        drawn = [{"counterSet": parent, "counters": counters}]
        return gpu(f"{parent}-{name}", len(slots), size=str(len(slots))) | {"consumesCounters": drawn}

    devices = [cut(p, name, *slots) for name, slots in (("l", [0]), ("r", [1]), ("all", [0, 1])) for p in "ab"]
    sets = [{"name": each, "counters": {"s0": {"value": 1}, "s1": {"value": 1}}} for each in "ab"]
    sized = [template(f"m{n}", asking(wanting(1, f"device.attributes['gpu.example.com'].size == '{n}'"))) for n in "12"]
    late = pod("whole", spec=making("m2"), submit="9s")
    picky = pod("picky", spec=making("m2") | {"nodeSelector": {"no": "node"}})
    cluster = node("n"), slice_of("n", devices, spec={"sharedCounters": sets}), device_class()
    assert devices_by_pod(simulate(*cluster, sized, picky, in_turn("m1", "m1"), late)).keys() == {"p0", "p1", "whole"}


@pytest.mark.parametrize("known", [[], in_turn("one", cpu=2)])
def test_a_pod_with_no_device_keeps_off_the_nodes_that_have_them(known):
    result = simulate(gpu_nodes(4, cpu=64), node("plain", 4), known, pod("x", 3, submit="5s"))
    assert by_name(result["pods"])["x"]["node"] == "plain"


def test_a_service_that_starts_afresh_scores_as_one_that_has_seen_every_change():
    random, sizes = Random(1), (2, 3, 5, 10)
    bench = Bench(
        *gpu_nodes(SHARED, SHARED[:1], [gpu(0, 7, shared=True)]), *shares(*sizes), pod("x", spec=making("s3"))
    )
    for _ in range(60):
        other = pod(f"p{random.randrange(25)}", random.choice([1, 4, 9]), spec=making(f"s{random.choice(sizes)}"))
        (bench.see if random.random() < 0.7 else bench.delete)(other)
        fresh = placer_for(bench.state, bench.settings, 0)
        fresh.cluster.sync()
        assert explain(fresh, bench.state.pods["x"].shape) == bench.explain()


@pytest.mark.parametrize("extended", [False, True])
def test_backfill_keeps_a_holders_devices_from_work_that_would_outlast_its_time(extended):
    def asks(name, count, minutes, at):
        claims = {} if extended else {"template": making("one" if count == 1 else "two")}
        return work(name, count if extended else None, minutes, minutes, at=at, **claims)

    cluster = [*gpu_nodes(2)[:2], device_class(extendedResourceName=GPU), template("one"), flavor("f")]
    cluster += [
        template("two", asking(wanting(2))),
        *queues("q", {"f": {"cpu": 9, GPU: 9}}, queueingStrategy="Backfill"),
    ]
    jobs = asks("first", 1, 60, 0), asks("both", 2, 30, 1), asks("long", 1, 180, 2), asks("short", 1, 20, 3)
    started = {name: each["admittedAt"] for name, each in by_name(simulate(cluster, *jobs)["workloads"]).items()}
    assert sorted(started, key=started.get) == ["first", "short", "both", "long"]


def test_the_guides_example_shares_one_gpu_and_leaves_the_other_whole():
    documents = list(yaml.safe_load_all((Path(__file__).parents[2] / "examples/gpu-devices.yaml").read_text()))
    held = {name: devices[0].partition("/")[2] for name, devices in devices_by_pod(simulate(documents)).items()}
    assert held == {"notebook-a": "gpu-0", "notebook-b": "gpu-0", "inference": "gpu-2-mig-1", "training": "gpu-1"}


def test_explain_says_which_request_fails_for_a_pod_and_for_a_job():
    cluster = gpu_nodes(1, 0), template("two", asking(wanting(2))), flavor("f"), queues("q", {"f": {"cpu": 9}})
    why = "claim gpu, request gpu: it needs 2, and of class gpu the node has 1 free"
    of_pod = run_explain(*cluster, pod("x", spec=making("two")), arguments=["pod/x"])
    assert why in of_pod
    assert "claim gpu, request gpu: the node has no device of class gpu" in of_pod
    assert f"On n0: {why}" in run_explain(*cluster, job("j", "q", template=making("two")), arguments=["job/j"])
