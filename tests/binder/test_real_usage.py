"""A queue is charged for what really runs, whatever its tenants do to their pods."""

import asyncio

import pytest
from msgspec.structs import replace

from moorage.model.meta import ObjectMeta, OwnerReference
from moorage.model.pods import Pod, PodStatus
from tests.binder.support import (
    create,
    delete,
    inject_sidecar,
    job_named,
    nodes_of,
    pods_of,
    set_phase,
    starts,
    used,
    waiting,
    with_requests,
)
from tests.pipeline.world import scenario
from tests.simulator.support import GPU, flavor, job, node, pod, pod_group, priority_class, queues

QUEUE = [
    node("n", 32, gpus=8),
    flavor("f"),
    *queues("q", {"f": {"cpu": 4}}, preemption={"withinClusterQueue": "LowerPriority"}),
    priority_class("high", 10),
]


def orphan(world, pod):
    world.store.update(pod, replace(pod.metadata, owner_references=()))


def imitate(world, pod, name, node="", **requests):
    """Makes a pod by hand that names the same owner, which the simulated Job controller does not notice."""
    owners = tuple(replace(each, name="nobody") for each in pod.metadata.owner_references)
    metadata = ObjectMeta(name=name, namespace="default", owner_references=owners)
    spec = replace(with_requests(pod.spec, **requests), node_name=node)
    return world.store.create(Pod(metadata=metadata, spec=spec, status=PodStatus()))


@pytest.mark.parametrize("loses_log", [False, True])
def test_orphans_are_charged_until_they_end_and_can_be_preempted(loses_log):
    @scenario(*QUEUE, job("j", "q", 2, 2))
    async def _(world):
        world.start()
        await world.settle()
        world.store.remove(job_named(world, "j"))
        for each in pods_of(world, "j"):
            orphan(world, each)
        create(world, job("next", "q", cpu=2))
        if loses_log:
            world.lose_log()
        await world.settle()
        assert (used(world), nodes_of(world, "next")) == (4, [])
        set_phase(world, pods_of(world, "j")[0], "Succeeded")
        await world.settle()
        assert (used(world), nodes_of(world, "next")) == (4, ["n"])
        create(world, job("high", "q", cpu=4, priority_class="high"))
        await world.settle()
        assert (used(world), nodes_of(world, "high")) == (4, ["n"])


@pytest.mark.parametrize("loses_log", [False, True])
def test_a_pod_that_is_taken_from_its_running_job_keeps_its_slot(loses_log):
    @scenario(*QUEUE, job("j", "q", cpu=4))
    async def _(world):
        world.start()
        await world.settle()
        orphan(world, first := pods_of(world, "j")[0])
        if loses_log:
            world.lose_log()
        await world.settle()
        assert (used(world), nodes_of(world, "j")) == (4, ["", "n"])
        set_phase(world, world.pod(first.metadata.name), "Failed")
        await world.settle()
        assert (used(world), nodes_of(world, "j")) == (4, ["n", "n"])


@pytest.mark.parametrize("loses_log", [False, True])
@pytest.mark.parametrize("made", [[pod("g-0", 4, queue="q")], pod_group("g", "q", 2, 2)])
def test_a_pod_that_loses_its_labels_stays_charged(made, loses_log):
    @scenario(*QUEUE, *made)
    async def _(world):
        world.start()
        await world.settle()
        world.store.update(world.pod("g-0"), replace(world.pod("g-0").metadata, labels={}))
        if loses_log:
            world.lose_log()
        await world.settle()
        assert used(world) == 4


@pytest.mark.parametrize("loses_log", [False, True])
@pytest.mark.parametrize("made", [[job("j", "q", 2)], pod_group("j", "q", 2)])
def test_a_resized_pod_is_charged_in_full_until_it_shrinks_or_goes(made, loses_log):
    @scenario(*QUEUE, *made)
    async def _(world):
        world.start()
        await world.settle()
        seen = []
        for cpu in (13, 2, "500m"):
            first = pods_of(world, "j")[0]
            world.store.update(first, spec=with_requests(first.spec, cpu=cpu))
            if loses_log:
                world.lose_log()
            await world.settle()
            seen.append(used(world))
        assert seen == [14, 3, 2]


def test_a_larger_replacement_needs_the_difference_before_it_is_bound():
    @scenario(*QUEUE, job("j", "q", cpu="100m"), job("other", "q", cpu=2, runtime="10m"))
    async def _(world):
        world.start()
        await asyncio.sleep(1)
        [first] = pods_of(world, "j")
        imitate(world, first, "large-0", cpu=3)
        await asyncio.sleep(1)
        set_phase(world, first, "Failed")
        await asyncio.sleep(1)
        assert (used(world), nodes_of(world, "large")) == (2.1, [""])
        assert "it needs 2900m cpu more than its workload holds, which is not free in q" in waiting(world, "j")
        await world.settle()
        assert (used(world), nodes_of(world, "large")) == (3, ["n"])


def test_a_pod_gets_no_accelerator_that_its_queue_has_no_quota_for():
    @scenario(*QUEUE, job("j", "q"))
    async def _(world):
        world.start()
        await world.settle()
        [first] = pods_of(world, "j")
        imitate(world, first, "large-0", **{"cpu": 1, GPU: 8})
        await asyncio.sleep(1)
        set_phase(world, first, "Failed")
        await world.settle()
        assert (nodes_of(world, "large"), f"it asks for {GPU}, which" in waiting(world, "j")) == ([""], True)


def test_pods_that_are_made_with_a_node_beyond_the_slots_are_charged_for_all_that_they_hold():
    @scenario(*QUEUE[:2], *queues("q", {"f": {"cpu": 4, GPU: 4}}), job("j", "q"))
    async def _(world):
        world.start()
        await world.settle()
        await asyncio.sleep(1)
        large = imitate(world, pods_of(world, "j")[0], "large-0", "n", **{"cpu": 15, GPU: 2})
        await world.settle()
        assert (used(world), used(world, resource=GPU)) == (16, 2)
        delete(world, world.pod(large.metadata.name))
        await world.settle()
        assert (used(world), used(world, resource=GPU)) == (1, 0)


def test_sidecars_are_charged_and_two_jobs_do_not_take_the_same_free_quota_for_them():
    @scenario(*QUEUE, job("a", "q", 1), job("b", "q", 1), job("c", "q", 1))
    async def _(world):
        inject_sidecar(world, 1)
        world.start()
        peak = 0
        for _ in range(600):
            await asyncio.sleep(0.1)
            peak = max(peak, used(world))
        await world.settle()
        assert (peak, used(world), len(world.nodes_by_pod())) == (4, 4, 2)
        assert len(starts(world)) <= 4, "a Job that was too large is planned with its real size from then on"


@pytest.mark.parametrize("on_node", [False, True])
@pytest.mark.parametrize(("kind", "namespace"), [("Job", "evil"), ("PodGroup", "evil"), ("ConfigMap", "default")])
@pytest.mark.parametrize("made", [[job("train", "q", 2)], pod_group("train", "q", 2), [pod("train-0", 2, queue="q")]])
def test_an_owner_counts_only_in_its_own_namespace_and_by_its_kind(made, kind, namespace, on_node):
    @scenario(*QUEUE, *made)
    async def _(world):
        world.start()
        await world.settle()
        [(id, before)] = world.state.admissions.items()
        owner, held = OwnerReference(kind, "x", "batch/v1", id, True), {"moorage.dev/hold": "true"}
        metadata = ObjectMeta(name="forged", namespace=namespace, owner_references=(owner,), annotations=held)
        spec = pods_of(world, "train")[0].spec
        world.store.create(Pod(metadata=metadata, spec=spec if on_node else replace(spec, node_name="")))
        await world.settle()
        assert (world.state.admissions, len(world.state.pods_of(id))) == ({id: before}, len(pods_of(world, "train")))
