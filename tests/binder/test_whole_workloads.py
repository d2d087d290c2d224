"""Cases in which a workload's pods must be seen together, or told apart."""

import asyncio

import pytest
from msgspec.structs import replace

from moorage.events.work import Batch, Proposal
from moorage.model.controllers import Job
from moorage.model.names import HOLD
from moorage.model.queues import ClusterQueue
from moorage.scorer.core import Scorer
from tests.pipeline.world import manifests_of, scenario
from tests.simulator.support import flavor, job, node, pod, pod_group, priority_class, queues

PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}
QUEUE = flavor("f"), priority_class("high", 100), queues("q", {"f": {"cpu": 99}}, **PREEMPTING)
SLOW = {"terminationGracePeriodSeconds": 30}
SHUNS_WORKERS = {
    "affinity": {
        "podAntiAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"part": "worker"}}}
            ]
        }
    }
}
# The node is full. The urgent pod needs one of the Job's pods to go, and the other then makes up the rest.
CROWDED = (
    node("n", cpu=5),
    *QUEUE,
    job("j", "q", 2, cpu=2, template={"priority": 5}),
    pod("plain", on="n"),
    pod("urgent", 3, priority=10, submit="5s"),
)


def leader_and_worker(**options):
    parts = enumerate(["leader", "worker"])
    return [pod_group("g", "q", 1, 2, size=2, first=i, labels={"part": part}, **options)[0] for i, part in parts]


def test_a_pod_in_no_queue_spares_a_pod_whose_room_an_evicted_job_makes_up():
    @scenario(*CROWDED)
    async def _(world):
        world.start()
        await world.settle()
        assert world.nodes_by_pod() == {"plain": "n", "urgent": "n"}
        proposed = [each.victims for _, batch in world.sent for each in batch.items if getattr(each, "victims", None)]
        assert [len(victims) for victims in proposed] == [2]
        assert world.pod("plain").metadata.uid not in proposed[0]


def test_the_binder_too_spares_it_when_a_proposal_names_only_one_pod_of_the_job():
    @scenario(*CROWDED)
    async def _(world):
        world.start()
        await asyncio.sleep(2)
        world.kill(Scorer)
        await asyncio.sleep(5)
        state = world.state
        uids = {each.name.partition("-")[0]: uid for uid, each in state.pods.items()}
        proposal = Proposal(
            workload=uids["urgent"], attempt=0, offset=state.offset, nodes=("n",), victims=(uids["j"], uids["plain"])
        )
        await world.bus.send("proposals", Batch(epoch=state.synced_epoch, items=(proposal,)))
        await asyncio.sleep(60)
        assert world.nodes_by_pod() == {"plain": "n", "urgent": "n"}


def test_a_reserved_slot_repels_by_the_labels_of_its_own_pod():
    nodes = node("a", cpu=3), node("b", cpu=3)
    group = leader_and_worker(priority_class="high", submit="5s")
    shy = [pod(f"shy{index}", 0, spec=SHUNS_WORKERS, submit="10s") for index in range(4)]

    @scenario(*nodes, *QUEUE, job("victim", "q", 2, cpu=2, template=SLOW), group, shy)
    async def _(world):
        world.start()
        await world.settle()
        placed = world.nodes_by_pod()
        assert {placed[f"shy{index}"] for index in range(4)} == {placed["g-0"]} != {placed["g-1"]}


@pytest.mark.parametrize("lost", ["g-0", "g-1"])
def test_the_slot_that_a_lost_pod_leaves_has_that_pods_labels(lost):
    @scenario(node("n"), *QUEUE, leader_and_worker())
    async def _(world):
        world.start()
        await world.settle()
        world.store.remove(world.pod(lost))
        await asyncio.sleep(1)
        parts = sorted(each.shape.labels["part"] for each in world.state.occupants.values())
        assert (parts, len(world.state.vacant_slots)) == (["leader", "worker"], 1)


def test_a_reservation_does_not_start_if_its_quota_is_lowered_while_it_waits():
    def queue(cpu):
        return queues("q", {"f": {"cpu": cpu}}, **PREEMPTING)

    jobs = job("victim", "q", cpu=2, template=SLOW), job("preemptor", "q", cpu=2, priority_class="high", submit="5s")

    @scenario(node("n"), *QUEUE[:2], queue(2), *jobs)
    async def _(world):
        world.start()
        await asyncio.sleep(10)
        assert len(world.state.admissions) == 2
        world.store.update(world.store.all(ClusterQueue)[0], spec=manifests_of(queue(1)[:1])[0].object.spec)
        await world.settle()
        assert (world.nodes_by_pod(), world.charged_cpu()) == ({}, 0)


def test_the_binder_spares_a_victim_if_work_that_was_evicted_meanwhile_frees_the_room():
    kept, held = job("kept", "q", cpu=2), job("held", "q", cpu=2, priority_class="high", template=SLOW)

    @scenario(node("n"), *QUEUE, kept, held, job("preemptor", "q", cpu=2, priority_class="high", submit="5s"))
    async def _(world):
        send, late = world.bus.send, []

        async def keeping_proposals(topic, batch):
            if topic == "proposals":
                late.append(batch)
            else:
                await send(topic, batch)

        world.start()
        await asyncio.sleep(2)
        before = {name for name in world.nodes_by_pod() if name.startswith("kept")}
        world.bus.send = keeping_proposals
        await asyncio.sleep(3.5)
        item = world.store.get(Job, ("default", "held"))
        world.store.update(item, replace(item.metadata, annotations=item.metadata.annotations | {HOLD: "true"}))
        await asyncio.sleep(0.2)
        world.bus.send = send
        await send("proposals", late[0])
        await asyncio.sleep(0.2)
        names = {each.name: each for each in world.state.admissions.values()}
        assert list(names["preemptor"].waits_for_workloads) == [names["held"].id]
        await world.settle()
        assert before < world.nodes_by_pod().keys()
