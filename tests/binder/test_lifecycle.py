"""An admission's life, where the test must change the cluster under it."""

import asyncio

import msgspec
import pytest
from msgspec.structs import replace

from moorage.events.writes import Bind, PatchJob
from moorage.model.controllers import Job
from moorage.model.pods import Condition
from moorage.model.queueing import Queueing, WaitForPodsReady
from moorage.model.queues import ClusterQueue, LocalQueue, ResourceFlavor
from tests.binder.support import annotate, edit_spec, inject_sidecar, job_named, make_pods_slowly, starts
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, node, pod_group, queues

QUEUE = flavor("f"), queues("q", {"f": {"cpu": 4}})
_SMALL = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["small"]}]}
PREFER_SMALL = {
    "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": _SMALL}]}
}


def test_one_write_starts_a_job_and_one_binds_each_pod():
    @scenario(node("n"), *QUEUE, job("j", "q", 3))
    async def _(world):
        world.start()
        await world.settle()
        assert [type(write) for write in world.writes if isinstance(write, PatchJob | Bind)] == [
            PatchJob,
            Bind,
            Bind,
            Bind,
        ]
        assert len(world.state.occupants) == 3, "a slot and its pod are charged once"


def test_pods_that_come_larger_than_planned_are_planned_again():
    @scenario(node("large", cpu=4), node("small", cpu=1), *QUEUE, job("j", "q", 2, template={"affinity": PREFER_SMALL}))
    async def _(world):
        inject_sidecar(world, 1)
        world.start()
        await world.settle()
        assert (list(world.nodes_by_pod().values()), len(starts(world))) == (["large", "large"], 1)


def test_if_they_fit_nowhere_none_is_bound_and_the_job_is_judged_by_the_shape_observed():
    @scenario(node("n", cpu=3), node("late", cpu=3, submit="2h"), *QUEUE, job("j", "q", 2))
    async def _(world):
        inject_sidecar(world, 1)
        world.start()
        await asyncio.sleep(3600)
        waiting = job_named(world, "j")
        assert (waiting.spec.suspend, world.state.admissions, len(starts(world))) == (True, {}, 1)
        assert not any(isinstance(write, Bind) for write in world.writes)
        assert "only 1 of 2 pods fit" in waiting.metadata.annotations["moorage.dev/waiting"]
        await world.settle(2 * 3600)
        assert sorted(world.nodes_by_pod().values()) == ["late", "n"]


def test_a_gang_whose_pods_do_not_all_arrive_binds_none_and_is_evicted():
    @scenario(node("n"), *QUEUE, job("j", "q", 2), queueing=Queueing(arrival_deadline=60))
    async def _(world):
        make_pods_slowly(world, 1000)
        world.start()
        await asyncio.sleep(62)
        assert "1 of 2 had come" in job_named(world, "j").metadata.annotations["moorage.dev/waiting"]
        assert (job_named(world, "j").spec.suspend, world.nodes_by_pod(), world.state.occupants) == (True, {}, {})


def test_pods_that_never_get_ready_back_off_and_are_finally_put_on_hold():
    policy = WaitForPodsReady(100, 100, backoff_limit_count=2, backoff_base=60)
    made = job("j", "q", template={"terminationGracePeriodSeconds": 0})

    @scenario(node("n"), *QUEUE, made, queueing=Queueing(wait_for_pods_ready=policy))
    async def _(world):
        times = []

        def refuse(write):
            times.extend([round(world.loop.time())] * (isinstance(write, PatchJob) and write.suspend is False))
            return isinstance(write, Bind) and 500

        world.refuse = refuse
        world.start()
        await world.settle()
        assert times == [0, 160, 380]
        assert job_named(world, "j").metadata.annotations["moorage.dev/hold"] == "true"

        world.refuse = lambda write: 0
        annotate(world, job_named(world, "j"), hold=None)
        await world.settle()
        assert list(world.nodes_by_pod().values()) == ["n"]


def test_the_hold_annotation_evicts_and_restores_the_template():
    @scenario(node("n", labels={"pool": "a"}), flavor("f", nodeLabels={"pool": "a"}), QUEUE[1], job("j", "q"))
    async def _(world):
        world.start()
        await world.settle()
        assert job_named(world, "j").spec.template.spec.node_selector == {"pool": "a"}
        annotate(world, job_named(world, "j"), hold="true")
        await world.settle()
        held = job_named(world, "j")
        assert (held.spec.suspend, held.spec.template.spec.node_selector, world.state.admissions) == (True, {}, {})
        assert "moorage.dev/admission" not in held.metadata.annotations


@pytest.mark.parametrize(("kind", "key"), [(ClusterQueue, ("", "q")), (LocalQueue, ("default", "q"))])
def test_hold_stops_admissions_and_hold_and_drain_evicts_too(kind, key):
    @scenario(node("n"), *QUEUE, job("first", "q"), job("second", "q", submit="1m"))
    async def _(world):
        world.start()
        await asyncio.sleep(1)
        for policy, running in (("Hold", 1), ("HoldAndDrain", 0), ("None", 2)):
            edit_spec(world, kind, key, stop_policy=policy)
            await world.settle()
            assert len(world.nodes_by_pod()) == running, policy


def test_lowering_quota_or_deleting_a_queue_or_flavor_evicts_nothing():
    @scenario(node("n"), *QUEUE, job("j", "q", 4))
    async def _(world):
        world.start()
        await world.settle()
        before = world.nodes_by_pod()
        lowered = msgspec.convert(queues("q", {"f": {"cpu": 1}})[0], ClusterQueue).spec.resource_groups
        edit_spec(world, ClusterQueue, ("", "q"), resource_groups=lowered)
        for kind, key in ((ResourceFlavor, ("", "f")), (ClusterQueue, ("", "q")), (LocalQueue, ("default", "q"))):
            await world.settle()
            world.store.remove(world.store.get(kind, key))
        await world.settle()
        world.lose_log()
        await world.settle()
        assert (world.nodes_by_pod(), len(before), len(world.state.admissions)) == (before, 4, 1)


def test_a_failed_members_slot_is_kept_for_its_replacement():
    group = pod_group("g", "q", 2), pod_group("g", "q", 1, size=2, first=2, submit="10m")

    @scenario(node("n", cpu=2), *QUEUE, *group, job("rival", "q", submit="1s"))
    async def _(world):
        world.start()
        await asyncio.sleep(60)
        failed = world.pod("g-0")
        world.store.update(
            failed, status=replace(failed.status, phase="Failed", conditions=(Condition("Ready", "False"),))
        )
        await world.settle()
        assert (world.pod("g-2").spec.node_name, job_named(world, "rival").spec.suspend) == ("n", True)


def test_a_job_that_is_resumed_by_hand_is_suspended_again_and_none_of_its_pods_is_bound():
    @scenario(node("n", cpu=8), *QUEUE, job("j", "q", 5))
    async def _(world):
        world.start()
        await world.settle()
        edit_spec(world, Job, ("default", "j"), suspend=False)
        await world.settle()
        assert job_named(world, "j").spec.suspend
        assert not any(isinstance(write, Bind) for write in world.writes)


def test_waiting_jobs_cost_nothing_while_nothing_changes_and_one_end_does_not_rescan_them():
    many = [[*queues(f"q{i}", {"f": {"cpu": 1}}), job(f"j{i}", f"q{i}", copies=30)] for i in range(20)]

    @scenario(node("n", cpu=99), flavor("f"), job("brief", "q0", runtime="2h"), *many)
    async def _(world):
        world.start()
        await asyncio.sleep(600)
        world.sent.clear()
        world.writes.clear()
        await asyncio.sleep(3600)
        assert (len(world.state.pending), world.sent, world.writes) == (581, [], [])
        await world.settle(2 * 3600)
        assert len(world.state.pending) == 580
        assert sum(len(batch.items) for topic, batch in world.sent if topic == "nominations") <= 3


@pytest.mark.parametrize("seed", range(10))
def test_a_queue_that_appears_while_a_refusal_is_on_its_way_is_not_missed(seed):
    cluster_queue, local_queue = queues("q", {"f": {"cpu": 1}})
    local_queue["metadata"]["annotations"] = {"moorage.dev/simulate-submit": f"{10 + seed / 10}s"}

    @scenario(node("n"), flavor("f"), cluster_queue, local_queue, job("j", "q", submit="10s"), seed=seed, max_lag=0.2)
    async def _(world):
        world.start()
        await world.settle()
        assert list(world.nodes_by_pod().values()) == ["n"]


@pytest.mark.parametrize(("recovers", "running"), [(True, 2), (False, 0)])
def test_a_workload_that_stops_being_ready_has_the_recovery_timeout_to_get_ready_again(recovers, running):
    policy = WaitForPodsReady(timeout=10, recovery_timeout=100)

    @scenario(node("n"), *QUEUE, pod_group("g", "q", 2), queueing=Queueing(wait_for_pods_ready=policy))
    async def _(world):
        world.start()
        await world.settle()
        ready = world.pod("g-0").status
        world.store.update(world.pod("g-0"), status=replace(ready, conditions=(Condition("Ready", "False"),)))
        await asyncio.sleep(99)
        assert [admission.evicted for admission in world.state.admissions.values()] == [None]
        if recovers:
            world.store.update(world.pod("g-0"), status=ready)
        await world.settle()
        assert len(world.nodes_by_pod()) == running
