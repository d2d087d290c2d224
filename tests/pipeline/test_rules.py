"""The design's rules, with each service in a process of its own."""

import asyncio
from itertools import pairwise

import pytest

from moorage.binder.core import Binder
from moorage.bus.memory import MemoryWriter
from moorage.events.work import Batch, Plan, Proposal, Share
from moorage.events.writes import Bind, MarkPod, SelectNode
from moorage.flavor_assigner.core import FlavorAssigner
from moorage.model.cluster import Node
from moorage.placement.profile import Profile
from moorage.queue_manager.core import QueueManager
from moorage.scorer.core import Scorer
from moorage.watcher.core import Watcher
from tests.pipeline.world import scenario
from tests.simulator.support import (
    claim,
    flavor,
    job,
    manifest,
    mounting,
    node,
    pod,
    pod_group,
    priority_class,
    queues,
    storage_class,
)


def binds(world):
    return [write for write in world.writes if isinstance(write, Bind)]


def sent(world, topic):
    return [work for name, batch in world.sent if name == topic for work in batch.items]


async def propose(world, name, epoch=None, **answer):
    state = world.state
    proposal = Proposal(workload=world.pod(name).metadata.uid, attempt=0, offset=state.offset, **answer)
    await world.bus.send("proposals", Batch(epoch=epoch or state.synced_epoch, items=(proposal,)))
    await asyncio.sleep(0.1)


async def without_scorers(world):
    world.start(Watcher, QueueManager, FlavorAssigner, Binder)
    await asyncio.sleep(0.1)


def test_a_new_binder_does_nothing_until_the_watcher_has_answered_its_epoch():
    @scenario(node("n"), pod("p"))
    async def _(world):
        await without_scorers(world)
        world.kill(Watcher)
        world.start(Binder, Scorer)
        await asyncio.sleep(60)
        assert world.writes == []
        world.start(Watcher)
        await world.settle()
        assert world.nodes_by_pod() == {"p": "n"}


def test_a_binder_whose_epoch_is_superseded_stops_deciding():
    @scenario(node("n"))
    async def _(world):
        world.start()
        await world.settle()
        _, old = world.processes[world.services.index(Binder)]
        assert old.status() == {"binder": "deciding"}
        task, new = world.launch(Binder)
        await asyncio.sleep(0.1)
        assert (old.status(), new.status()) == ({"binder": "standing by"}, {"binder": "deciding"})
        task.cancel()


def test_a_successor_finishes_the_placement_that_was_committed():
    @scenario(node("a"), node("b"), pod("p"))
    async def _(world):
        world.refuse = lambda write: 500
        await without_scorers(world)
        await propose(world, "p", nodes=("b",))
        assert (list(world.state.placements), world.nodes_by_pod()) == ([world.pod("p").metadata.uid], {})
        world.refuse = lambda write: 0
        world.start(Binder)
        await world.settle()
        assert (world.nodes_by_pod(), world.state.placements) == ({"p": "b"}, {})


def test_the_binder_passes_over_offered_nodes_that_do_not_fit():
    tainted = node("tainted", spec={"taints": [{"key": "k", "effect": "NoSchedule"}]})

    @scenario(node("small", cpu=1), tainted, node("spare"), pod("p", cpu=2))
    async def _(world):
        await without_scorers(world)
        await propose(world, "p", nodes=("small", "tainted", "missing", "spare"))
        assert world.nodes_by_pod() == {"p": "spare"}


def test_a_proposal_that_no_longer_holds_raises_the_attempt():
    @scenario(node("small", cpu=1), node("large"), pod("p", cpu=2))
    async def _(world):
        await without_scorers(world)
        await propose(world, "p", nodes=("small",))
        assert [work.attempt for work in sent(world, "requests")] == [0, 1]
        await propose(world, "p", nodes=("large",))
        assert world.nodes_by_pod() == {}, "work for an old attempt is void"


@pytest.mark.parametrize("plan", [None, Plan("q", (Share(1, {"cpu": "f"}),))], ids=["no plan", "a plan over quota"])
def test_the_binder_rechecks_quota(plan):
    @scenario(node("n"), flavor("f"), queues("q", {"f": {"cpu": 1}}), pod("p", cpu=2, queue="q"))
    async def _(world):
        await without_scorers(world)
        await propose(world, "p", nodes=("n",), plan=plan)
        assert (binds(world), [attempt.number for attempt in world.state.attempts.values()]) == ([], [1])


def test_work_judged_under_another_epoch_is_dropped():
    @scenario(node("n"), pod("p"))
    async def _(world):
        await without_scorers(world)
        await propose(world, "p", epoch="of another log", nodes=("n",))
        assert binds(world) == []


def test_a_proposal_is_set_aside_while_work_of_higher_priority_is_unanswered():
    @scenario(node("n", cpu=2), pod("low"), pod("high", priority=10))
    async def _(world):
        await without_scorers(world)
        await propose(world, "low", nodes=("n",))
        assert binds(world) == []
        await propose(world, "high", nodes=("n",))
        assert [bind.pod.name for bind in binds(world)] == ["high", "low"]


def test_unanswered_work_is_repeated_and_bounded_by_the_window():
    @scenario(node("n", cpu=100), pod("p", copies=30), window=10)
    async def _(world):
        await without_scorers(world)
        first = [work.workload for work in sent(world, "requests")]
        assert first == [world.pod(f"p-{i}").metadata.uid for i in range(10)]
        await asyncio.sleep(5)
        assert [work.workload for work in sent(world, "requests")] == first * 2
        world.start(Scorer)
        await world.settle()
        assert len(world.nodes_by_pod()) == 30


def test_one_refusal_covers_all_alikes_and_one_freed_place_does_not_ask_about_them_all():
    @scenario(node("n", cpu=1), pod("first", runtime="1m"), pod("alike", copies=500), window=20)
    async def _(world):
        world.start()
        await asyncio.sleep(30)
        assert len(world.state.refusals) == 1
        assert len(sent(world, "requests")) <= 40
        assert sum(isinstance(write, MarkPod) for write in world.writes) == 500
        before = len(sent(world, "requests"))
        await world.settle()
        assert world.pod("alike-0").spec.node_name == "n"
        assert len(sent(world, "requests")) - before <= 3


def test_a_change_that_cannot_help_wakes_nobody():
    elsewhere = {"nodeSelector": {"pool": "none"}}
    pending = [pod("large", cpu=64), pod("choosy", spec=elsewhere)]

    @scenario(node("n"), node("late", submit="2m"), pod("brief", on="n", runtime="1m"), pending)
    async def _(world):
        world.start()
        await world.settle()
        assert len(sent(world, "requests")) == 2


def test_a_binding_that_is_refused_is_withdrawn_reported_and_tried_again_with_backoff():
    @scenario(node("n", cpu=1), pod("denied"), pod("other"))
    async def _(world):
        tries = []

        def refuse(write):
            if isinstance(write, Bind) and write.pod.name == "denied":
                tries.append(world.loop.time())
                return 403
            return 0

        world.refuse = refuse
        world.start()
        await world.settle()
        assert world.nodes_by_pod() == {"other": "n"}
        marks = [write.condition for write in world.writes if isinstance(write, MarkPod) and write.pod.name == "denied"]
        assert (marks[0].reason, marks[0].message) == (
            "SchedulerError",
            "the API server refused to bind it: the test says no",
        )

        world.store.remove(world.pod("other"))
        await asyncio.sleep(60)
        assert [round(b - a) for a, b in pairwise(tries[1:6])] == [2, 4, 8, 10]


def test_a_placement_is_withdrawn_when_its_node_goes_before_the_binding():
    @scenario(node("doomed"), node("n"), pod("p"))
    async def _(world):
        world.refuse = lambda write: 500
        await without_scorers(world)
        await propose(world, "p", nodes=("doomed",))
        world.store.remove(world.store.get(Node, ("", "doomed")))
        await asyncio.sleep(0.01)
        world.refuse = lambda write: 0
        world.start(Scorer)
        await world.settle()
        assert world.nodes_by_pod() == {"p": "n"}


def test_with_the_log_lost_stamps_keep_quota_charged():
    @scenario(node("n", cpu=100), flavor("f"), queues("q", {"f": {"cpu": 3}}), pod("p", queue="q", copies=6))
    async def _(world):
        world.start()
        await world.settle()
        world.lose_log()
        await world.settle()
        assert sorted(world.nodes_by_pod()) == ["p-0", "p-1", "p-2"]
        assert world.charged_cpu() == 3


def test_a_watcher_derives_the_deletes_that_it_missed():
    @scenario(node("n", cpu=1), pod("old", on="n"), pod("new"))
    async def _(world):
        world.start()
        await world.settle()
        world.kill(Watcher)
        await asyncio.sleep(1)
        world.store.remove(world.pod("old"))
        world.start(Watcher)
        await world.settle()
        assert world.nodes_by_pod() == {"new": "n"}


def test_nothing_of_a_pod_stays_on_the_log_once_it_is_gone():
    pods = [pod("p", queue="q", copies=4), pod("large", cpu=64)]

    @scenario(node("n"), flavor("f"), queues("q", {"f": {"cpu": 2}}), pods)
    async def _(world):
        world.start()
        await world.settle()
        assert world.state.admissions
        assert world.state.refusals
        for each in world.store.all(type(world.pod("large"))):
            world.store.remove(each)
        await world.settle()
        left = {name for name, table in world.state.tables.items() if table}
        assert left == {"epoch", "synced", "node", "namespace", "flavor", "cluster-queue", "local-queue"}


def test_a_placement_is_withdrawn_when_its_volumes_are_not_bound_in_time():
    waiting = storage_class("s", wait=True), claim("c", "s"), pod("p", spec=mounting("c"))

    @scenario(node("n"), *waiting, profiles=(Profile(bind_timeout_seconds=30),))
    async def _(world):
        # The write is acknowledged, and no provisioner ever acts on it.
        world.refuse = lambda write: isinstance(write, SelectNode) and 200
        world.start()
        await asyncio.sleep(29)
        assert world.pod("p").status.condition("PodScheduled") is None
        await asyncio.sleep(1.5)
        assert world.pod("p").status.condition("PodScheduled").message == "its volumes were not bound within 30 seconds"
        assert (world.state.placements, binds(world)) == ({}, [])


def test_commits_grow_under_load_and_a_lone_pod_does_not_wait(monkeypatch):
    commit, commits = MemoryWriter.commit, []

    async def noted(writer, records):
        commits.append(len(records))
        return await commit(writer, records)

    monkeypatch.setattr(MemoryWriter, "commit", noted)
    flood = [pod(f"p{index}", "1m", submit=f"{10_000 + index}ms") for index in range(1000)]

    @scenario(node("n", copies=10), pod("lone", "1m", submit="5s"), flood)
    async def _(world):
        world.start()
        await asyncio.sleep(5.001)
        assert list(world.nodes_by_pod()) == ["lone"]
        commits.clear()
        await world.settle()
        assert len(world.nodes_by_pod()) == 1001
        assert len(commits) < 100


def test_a_head_that_cannot_start_does_not_hide_the_pod_priority_of_the_job_behind_it():
    classes = (
        priority_class("first", 9),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=10, preemptionPolicy="Never"),
    )
    incomplete = pod_group("incomplete", "q", 1, size=2, priority_class="first")
    urgent = job("urgent", "q", cpu=2, priority_class="later", template={"priorityClassName": "high"})
    scene = node("n", 2), flavor("f"), queues("q", {"f": {"cpu": 9}}), *classes, priority_class("later", 1)

    @scenario(*scene, incomplete, urgent, pod("plain", 2))
    async def _(world):
        send = world.bus.send

        async def slow_to_nominate(topic, batch):
            await asyncio.sleep(topic == "nominations")
            await send(topic, batch)

        world.bus.send = slow_to_nominate
        world.start()
        await asyncio.sleep(3)
        assert [name[:6] for name in world.nodes_by_pod()] == ["urgent"]
