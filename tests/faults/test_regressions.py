"""Faults and races that once broke an invariant, each cut down to one scene."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from moorage.binder.core import Binder
from moorage.bus.memory import MemoryWriter
from moorage.bus.port import Entry, InDoubt, LogReset, Page
from moorage.events.facts import Namespace
from moorage.events.records import Epoch, Synced, put
from moorage.events.work import Awaited, Batch, Deferred, Proposal
from moorage.quota.ledger import Ledger
from moorage.runtime.log import Log
from moorage.scorer.core import Scorer
from moorage.watcher.core import Watcher
from tests.benchmarks import conflicts
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, manifest, node, pod, priority_class, queues

QUEUE = node("n", cpu=8), flavor("f"), queues("q", {"f": {"cpu": 2}}), priority_class("high", 100)


def test_a_running_job_is_not_evicted_when_a_rollback_loses_the_placing_of_its_pods():
    @scenario(node("a"), node("b"), *QUEUE[1:], job("j", "q", 2))
    async def _(world):
        world.start()
        await world.settle()
        running, (admission,) = world.nodes_by_pod(), world.state.admissions.values()
        planned = replace(admission, placed=False, slots=(replace(admission.slots[0], nodes=("b", "b")),))
        world.kill()
        await asyncio.sleep(1)
        async with world.bus.writer("binder", "earlier") as writer:
            await writer.commit([put(planned)])
        world.start()
        await world.settle()
        assert world.nodes_by_pod() == running
        assert len(world.state.occupants) == 2, "its slots follow its pods"


def test_a_stop_that_meets_a_commit_in_doubt_is_not_lost():
    @scenario(node("n"))
    async def _(world):
        @asynccontextmanager
        async def writer(name, epoch):
            task.cancel()
            raise InDoubt("fenced")
            yield

        world.bus.writer = writer
        task, _ = world.launch(Binder)
        await asyncio.sleep(0.5)
        assert task.cancelled()


def test_a_writer_starts_over_when_its_acknowledged_commit_never_comes_back(monkeypatch):
    commit, lost = MemoryWriter.commit, []

    async def losing_one(self, records):
        if lost or not any(record.tag == "pod" for record in records):
            return await commit(self, records)
        lost.append(records)
        return self._log.reached + len(records)

    monkeypatch.setattr(MemoryWriter, "commit", losing_one)

    @scenario(node("n"), pod("p", submit="1s"))
    async def _(world):
        world.start()
        await world.settle()
        assert (len(lost), world.nodes_by_pod()) == (1, {"p": "n"})


@pytest.mark.parametrize(
    "entry",
    [
        Entry(9, "binder", "missed", put(Namespace(id="a"))),
        Entry(9, "watcher", "w", put(Synced(id="binder", token="b"))),
    ],
    ids=["its record", "its answer"],
)
async def test_a_reader_that_slept_through_a_rollback_knows_by_the_epoch_that_it_missed(entry):
    class Bus:
        async def read_state(self):
            yield Page([Entry(0, "watcher", "w", put(Epoch(id="watcher", token="w")))], 0, caught_up=True)
            yield Page([entry], 9, caught_up=True)

    with pytest.raises(LogReset):
        await Log().follow(Bus())


def test_quota_released_while_a_refusal_is_on_its_way_does_not_go_to_work_behind_it():
    brief = job("brief", "q", 2, runtime="2s", priority_class="high")
    first = job("first", "q", 2, priority_class="high", submit="1s")

    @scenario(*QUEUE, brief, first, job("behind", "q", template={"priority": 10}, submit="3s"))
    async def _(world):
        world.start()
        await asyncio.sleep(0.5)
        world.kill(Scorer)
        await asyncio.sleep(3)
        requests = [work for topic, batch in world.sent if topic == "requests" for work in batch.items]
        assert [world.state.controllers[each.workload].name for each in requests if each.plans] == ["brief", "first"]


def test_work_keeps_the_quota_of_its_second_flavor_from_work_behind_it_that_has_higher_pod_priority():
    flavors = [flavor(name, nodeLabels={"pool": name}) for name in "ab"]
    queue = queues("q", {"a": {"cpu": 2}, "b": {"cpu": 2}})
    behind = job("behind", "q", template={"priority": 10, "nodeSelector": {"pool": "b"}})

    @scenario(
        node("n", labels={"pool": "b"}), flavors, queue, QUEUE[-1], job("first", "q", 2, priority_class="high"), behind
    )
    async def _(world):
        world.start()
        await world.settle()
        assert [admission.name for admission in world.state.admissions.values()] == ["first"]


@pytest.mark.parametrize("hopeless", [[], [job("huge", "q", 9, priority_class="high")]], ids=["head", "next"])
@pytest.mark.parametrize(("quota", "admitted"), [(2, []), (3, ["behind"])])
def test_an_old_proposal_does_not_take_the_quota_of_deferred_work_before_it(quota, admitted, hopeless):
    queue, jobs = queues("q", {"f": {"cpu": quota}}), [job("first", "q", 2, priority_class="high"), job("behind", "q")]

    @scenario(*QUEUE[:2], queue, QUEUE[-1], *hopeless, *jobs)
    async def _(world):
        world.start(Watcher, Binder)
        await world.settle()
        state = world.state
        *ahead, behind = sorted(state.pending.values(), key=lambda each: each.node_order)
        ledger = Ledger(state, world.settings.queueing)
        ledger.sync(0)
        items = (
            Proposal(
                workload=behind.id, attempt=0, offset=state.offset, nodes=("n",), plan=ledger.plans_for(behind).plans[0]
            ),
            *(Deferred(workload=each.id, attempt=0, offset=state.offset, cluster_queue="q") for each in ahead),
        )
        await world.bus.send("proposals", Batch(epoch=state.synced_epoch, items=items))
        await asyncio.sleep(1)
        assert [admission.name for admission in state.admissions.values()] == admitted


@pytest.mark.parametrize("is_answered", [False, True])
def test_a_lower_pod_passes_deferred_work_only_while_that_waits_for_a_fellow_as_low(is_answered):
    tenants = [queues(name, {"f": {"cpu": 1}}, cohortName="all") for name in "qr"]
    work = job("deferred", "q", template={"priorityClassName": "high"}), job("fellow", "r"), pod("lower")

    @scenario(*QUEUE[:2], *tenants, manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=9), *work)
    async def _(world):
        world.start(Watcher, Binder)
        await world.settle()
        state = world.state
        ids, sent = {each.name: each.id for each in state.pending.values()}, {"attempt": 0, "offset": state.offset}

        async def tell(*items):
            await world.bus.send("proposals", Batch(epoch=state.synced_epoch, items=items))
            await asyncio.sleep(1)

        await tell(
            Deferred(workload=ids["deferred"], cluster_queue="q", **sent),
            Awaited(workload=ids["fellow"], priority=0, **sent),
        )
        if is_answered:
            ledger = Ledger(state, world.settings.queueing)
            ledger.sync(0)
            plan = ledger.plans_for(state.pending[ids["fellow"]]).plans[0]
            await tell(Proposal(workload=ids["fellow"], nodes=("n",), plan=plan, **sent))
            assert ids["fellow"] in state.admissions
        await tell(Proposal(workload=ids["lower"], nodes=("n",), **sent))
        assert (ids["lower"] in state.pending) == is_answered


def test_scorers_that_pack_a_nearly_full_cluster_seldom_lose_every_node_that_they_offer():
    verdicts = conflicts.on_virtual_clock("MostAllocated", scorers=4, nodes=150)
    assert verdicts["accepted"] > 500
    assert conflicts.rate(verdicts) < 0.05
