"""Troubles in a workload's life that once broke an invariant, each cut down to one scene."""

import asyncio

import pytest
from msgspec.structs import replace

from moorage.binder.core import Binder
from moorage.events.work import Batch, Proposal
from moorage.model.controllers import Job
from moorage.model.meta import ObjectMeta
from moorage.model.pods import Pod
from moorage.quota.ledger import Ledger
from moorage.simulator.cluster import kubelet
from moorage.watcher.core import Watcher
from tests.faults.simulation import POLICIES
from tests.faults.troubles import HANGS, HangingKubelet, orphan_pods, with_cpu
from tests.pipeline import world as worlds
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, node, priority_class, queues

CLUSTER = node("n", cpu=8), flavor("f"), priority_class("high", 100)
PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def admitted(world):
    return sorted(each.name for each in world.state.admissions.values())


def test_a_deleted_jobs_quota_comes_back_as_each_of_its_orphans_is_deleted():
    @scenario(*CLUSTER, queues("q", {"f": {"cpu": 2}}), job("gone", "q", 2), job("next", "q"))
    async def _(world):
        world.start()
        await world.settle()
        orphan_pods(world.store.get(Job, ("default", "gone")), world.store, world.cluster.agenda)
        await world.settle()
        assert admitted(world) == ["gone"]
        kubelet.delete(world.store.all(Pod)[0], world.store, world.cluster.agenda)
        await world.settle()
        assert (admitted(world), world.charged_cpu()) == (["gone", "next"], 2)


@pytest.mark.parametrize("others", [[], [job("other", "q", cpu=2, submit="20s")]], ids=["itself", "other work"])
def test_a_late_victims_room_goes_to_its_preemptor_whatever_the_queue_order(monkeypatch, others):
    monkeypatch.setattr(worlds, "Kubelet", HangingKubelet)
    by_size = {"queueOrder": {"name": "SortKeys", "args": {"by": [{"key": "PodCount"}]}}}
    victim = job("victim", "q", cpu=2)
    victim["spec"]["template"]["metadata"] = {"annotations": {HANGS: "500"}}
    preemptor = job("preemptor", "q", 2, priority_class="high", submit="10s")
    queue = queues("q", {"f": {"cpu": 2}}, policies=by_size, **PREEMPTING)

    @scenario(*CLUSTER, queue, victim, preemptor, others, policies=POLICIES)
    async def _(world):
        world.start()
        await asyncio.sleep(300)
        assert [each.stuck for each in world.state.admissions.values()] == [True]
        await world.settle()
        assert admitted(world) == ["preemptor"]
        assert sum(each.preemptions for each in world.state.attempts.values()) == 1


def test_a_larger_replacement_does_not_inherit_what_a_resize_took_beyond_the_quota():
    @scenario(*CLUSTER, queues("q", {"f": {"cpu": 1}}), job("j", "q"))
    async def _(world):
        world.start()
        await world.settle()
        store, [first] = world.store, world.store.all(Pod)
        resized = store.update(first, spec=with_cpu(first.spec, 3))
        await world.settle()
        metadata = ObjectMeta("larger", namespace="default", owner_references=first.metadata.owner_references)
        store.create(Pod(metadata=metadata, spec=with_cpu(replace(first.spec, node_name=""), 2)))
        store.remove(resized)
        await world.settle()
        assert world.nodes_by_pod() == {}
        assert "it needs 1 cpu more" in world.pod("larger").status.condition("PodScheduled").message


@pytest.mark.parametrize(("nominal", "left"), [(1, ["low"]), (2, ["high"])], ids=["borrowing", "within its quota"])
def test_a_plan_that_was_made_for_free_quota_evicts_only_if_its_queue_may_preempt_for_that_quota(nominal, left):
    home = queues("q", {"f": {"cpu": nominal}}, cohortName="all", **PREEMPTING)
    lender = queues("lender", {"f": {"cpu": 4 - nominal}}, cohortName="all")
    high = job("high", "q", cpu=2, priority_class="high", submit="10s")

    @scenario(*CLUSTER, home, lender, job("low", "q", cpu=3), high)
    async def _(world):
        async def propose(plan):
            [workload] = state.pending.values()
            proposal = Proposal(workload=workload.id, attempt=0, offset=state.offset, nodes=("n",), plan=plan)
            await world.bus.send("proposals", Batch(epoch=state.synced_epoch, items=(proposal,)))

        world.start(Watcher, Binder)
        await asyncio.sleep(5)
        state, [low] = world.state, world.state.pending.values()
        ledger = Ledger(state, world.settings.queueing)
        ledger.sync(0)
        # Both Jobs have one pod, so the same plan serves for either.
        [plan] = ledger.plans_for(low).plans
        await propose(plan)
        await asyncio.sleep(10)
        await propose(replace(plan, victims=(low.id,)))
        await asyncio.sleep(60)
        assert admitted(world) == left
