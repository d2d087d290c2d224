"""Victims that take long to leave, or never do."""

import asyncio

import pytest
from msgspec.structs import replace

from moorage.events.writes import DeletePod, PatchJob
from moorage.model.queueing import Queueing
from moorage.model.queues import ClusterQueue
from moorage.simulator.cluster import kubelet
from tests.binder.support import (
    annotate,
    create,
    edit_spec,
    events,
    job_named,
    never_leaves,
    nodes_of,
    pods_of,
    set_ready,
    used,
)
from tests.pipeline.world import manifests_of, scenario
from tests.simulator.support import flavor, job, node, pod, pod_group, priority_class, queues

QUEUE = [
    flavor("f"),
    *queues("q", {"f": {"cpu": 4}}, preemption={"withinClusterQueue": "LowerPriority"}),
    priority_class("high", 10),
]
FOR_EVER = {"terminationGracePeriodSeconds": 10**9}


def suspensions(world):
    return [write.job.name for write in world.writes if isinstance(write, PatchJob) and write.suspend]


@pytest.mark.parametrize("limit", [3600, 100])
@pytest.mark.parametrize(
    "scene",
    [
        (job("low", "q", cpu=4, template=FOR_EVER), job("high", "q", cpu=4, priority_class="high")),
        (pod("low-0", 4, queue="q", spec=FOR_EVER), job("high", "q", cpu=4, priority_class="high")),
        (pod("low-0", 4, spec=FOR_EVER), pod("high-0", 4, priority=10)),
        (job("low", "q", cpu=4, template=FOR_EVER), pod("high-0", 4, priority=10)),
    ],
)
def test_a_victims_grace_period_is_honoured_up_to_the_limit(scene, limit):
    queueing = Queueing() if limit == 3600 else Queueing(max_victim_grace_period=limit)

    @scenario(node("n"), *QUEUE, scene[0], queueing=queueing)
    async def _(world):
        world.start()
        await world.settle()
        create(world, scene[1])
        await asyncio.sleep(limit - 1)
        assert "n" not in nodes_of(world, "high")
        await asyncio.sleep(2)
        assert (nodes_of(world, "high"), events(world, "high", "VictimsDidNotLeave")) == (["n"], [])


def test_work_that_its_owner_stops_keeps_its_whole_grace_period_until_somebody_waits_for_it():
    @scenario(node("n"), *QUEUE, job("low", "q", cpu=4, template=FOR_EVER))
    async def _(world):
        world.start()
        await world.settle()
        annotate(world, job_named(world, "low"), hold="true")
        await asyncio.sleep(7200)
        assert (used(world), any(isinstance(write, DeletePod) for write in world.writes)) == (4, False)
        create(world, job("high", "q", cpu=4, priority_class="high"))
        await asyncio.sleep(2)
        assert nodes_of(world, "high") == ["n"]


def test_the_limit_applies_to_leaving_work_that_a_preemptor_comes_to_need_after_all():
    slow = job("slow", "q", cpu=2, priority_class="high", template=FOR_EVER)

    @scenario(node("n", 8), *QUEUE, slow, job("low", "q", cpu=2))
    async def _(world):
        world.start()
        await world.settle()
        create(world, job("high", "q", cpu=2, priority_class="high"))
        await asyncio.sleep(1)
        annotate(world, job_named(world, "slow"), hold="true")
        (smaller,) = (
            each.object
            for each in manifests_of(queues("q", {"f": {"cpu": 2}}))
            if each.object.ref.kind == "ClusterQueue"
        )
        edit_spec(world, ClusterQueue, ("", "q"), resource_groups=smaller.spec.resource_groups)
        await asyncio.sleep(3700)
        assert (nodes_of(world, "high"), events(world, "high", "VictimsDidNotLeave")) == (["n"], [])


def test_a_preemptor_keeps_its_room_while_a_controller_is_still_deleting_its_victims_pods(monkeypatch):
    @scenario(node("n"), *QUEUE, job("low", "q", 4))
    async def _(world):
        world.start()
        await world.settle()
        delete, delays = kubelet.delete, {each.metadata.name: 80 * i for i, each in enumerate(pods_of(world, "low"))}

        def slowly(pod, store, agenda):
            if (delay := delays.pop(name := pod.metadata.name, None)) is not None:
                agenda.after(delay, lambda _: delete(world.pod(name), store, agenda), None)

        monkeypatch.setattr(kubelet, "delete", slowly)
        create(world, job("high", "q", cpu=4, priority_class="high"))
        await asyncio.sleep(271)
        assert (nodes_of(world, "high"), events(world, "high", "VictimsDidNotLeave")) == (["n"], [])


def test_a_job_that_is_being_deleted_cannot_keep_its_pods_from_a_preemptor():
    @scenario(node("n"), *QUEUE, job("low", "q", cpu=4))
    async def _(world):
        world.start()
        await world.settle()
        low = job_named(world, "low")
        world.store.update(low, replace(low.metadata, deletion_timestamp=world.cluster.agenda.timestamp()))
        create(world, job("high", "q", cpu=4, priority_class="high"))
        await asyncio.sleep(31)
        assert nodes_of(world, "high") == ["n"]


@pytest.mark.parametrize("preemptor", [job("high", "q", cpu=2, priority_class="high"), pod("high-0", 2, priority=10)])
def test_a_victim_that_cannot_leave_a_working_node_is_passed_over(preemptor):
    @scenario(node("a", 2), node("b", 2), *QUEUE, job("one", "q", cpu=2), job("two", "q", cpu=2))
    async def _(world):
        world.start()
        await world.settle()
        create(world, preemptor)
        await asyncio.sleep(1)
        [victim] = suspensions(world)
        [stuck] = pods_of(world, victim, terminating=True)
        never_leaves(world, stuck.metadata.name)
        await world.settle()
        assert nodes_of(world, "high") == ["b" if stuck.spec.node_name == "a" else "a"]
        assert sorted(suspensions(world)) == ["one", "two"]
        assert (
            f"Pod {stuck.metadata.name} has not left node {stuck.spec.node_name}" in events(world, victim, "Overdue")[0]
        )
        assert used(world) == 2 + 2 * (preemptor["kind"] == "Job"), "it still runs, so it is still charged for"


@pytest.mark.parametrize(
    ("namespace", "told"), [("default", "pod secret-0 on node n"), ("b", "1 pod of ClusterQueue b")]
)
def test_with_no_other_victim_the_preemptor_is_told_once_and_waits_without_holding_anything(namespace, told):
    owner = queues("q", {"f": {"cpu": 4}}, cohortName="all", preemption={"reclaimWithinCohort": "Any"})
    borrower = queues("b", {"f": {"cpu": 0}}, cohortName="all", namespace=namespace)

    @scenario(node("n"), flavor("f"), *owner, *borrower, pod("secret-0", 4, queue="b", namespace=namespace))
    async def _(world):
        world.start()
        await world.settle()
        let_go = never_leaves(world, "secret-0")
        create(world, job("high", "q", cpu=4))
        await world.settle()
        assert events(world, "high", "VictimsDidNotLeave") == [f"The work that it preempted has not left: {told}"]
        assert (used(world, "q"), used(world, "b")) == (0, 4)
        let_go()
        await world.settle()
        assert nodes_of(world, "high") == ["n"]


def test_one_stuck_pod_of_a_large_victim_does_not_hold_up_a_preemptor_that_needs_neither_its_node_nor_its_quota():
    @scenario(node("a", 3), node("b", 1), *QUEUE, *pod_group("low", "q", 4))
    async def _(world):
        world.start()
        await world.settle()
        never_leaves(world, next(each.metadata.name for each in pods_of(world, "low") if each.spec.node_name == "b"))
        create(world, job("high", "q", cpu=3, priority_class="high"))
        await world.settle()
        assert (nodes_of(world, "high"), used(world), events(world, "high", "VictimsDidNotLeave")) == (["a"], 4, [])


def test_an_evicted_pod_in_no_queue_is_told_that_it_is_overdue_and_then_that_it_is_stranded():
    @scenario(node("n"), pod("low-0", 4))
    async def _(world):
        world.start()
        await world.settle()
        never_leaves(world, "low-0")
        create(world, pod("high-0", 4, priority=10))
        await asyncio.sleep(600)
        [before] = world.state.overdue.values()
        set_ready(world, "n", "Unknown")
        await asyncio.sleep(60)
        assert [len(events(world, "low-0", reason)) for reason in ("Overdue", "Stranded")] == [1, 1]
        assert world.state.overdue[before.id].at == before.at
