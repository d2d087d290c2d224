"""A gang stays in its domains while nodes fail, pods come late or differ from their template, and the log is lost."""

import asyncio

import pytest
from msgspec.structs import replace

from moorage.events.admissions import Admission
from moorage.kinds.job import JobKind
from moorage.model.cluster import Node
from moorage.model.pods import Pod
from tests.binder.support import create, delete, events, inject_sidecar, pods_of, set_phase, waiting
from tests.pipeline.world import scenario
from tests.simulator.support import GPU, flavor, pod, queues
from tests.topology.support import BLOCK, HOST, OURS, RACK, Bench, asking, gang, host, hosts, racked_queues

INDEX = "batch.kubernetes.io/job-completion-index"
PATIENT = {"backoffLimit": 100}


def by_rank(world, name="j"):
    living = (each for each in pods_of(world, name) if each.status.phase not in ("Failed", "Succeeded"))
    return {int(each.metadata.labels[INDEX]): each for each in living}


def nodes(world):
    return [each.spec.node_name for _, each in sorted(by_rank(world).items())]


def slots(world):
    return next(each for each in world.state.admissions.values() if each.name == "j").slots[0]


def fail(world, *names):
    for name in names:
        world.store.remove(world.store.get(Node, ("", name)))
    for each in world.store.all(Pod):
        if each.spec.node_name in names:
            delete(world, each, grace=0)


async def started(world, seconds=10):
    world.start()
    await asyncio.sleep(seconds)


@pytest.mark.parametrize("loses_log", [False, True])
def test_any_number_of_failed_nodes_are_replaced_inside_the_rack(loses_log):
    @scenario(hosts("a1a a1b a1c a1d a1e a1f a1g"), racked_queues(), gang("j", 4, asking(RACK), spec=PATIENT))
    async def _(world):
        await started(world)
        create(world, hosts("a2a a2b a2c a2d", 16))
        before = nodes(world)
        if loses_log:
            world.kill()
        fail(world, *before[1:])
        if loses_log:
            world.lose_log()
        await world.settle()
        after = nodes(world)
        assert (after[0], {name[:2] for name in after}, len(set(after))) == (before[0], {"a1"}, 4)
        assert slots(world).nodes == tuple(after)


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("loses_log", [False, True])
def test_a_replacement_stays_in_the_rack_of_its_slice(indexed, loses_log):
    sliced = gang("j", 4, asking(BLOCK, slices=[(RACK, 2)]), indexed=indexed, spec=PATIENT)

    @scenario(hosts("a1x a1y a2x a2y"), racked_queues(), sliced)
    async def _(world):
        await started(world)
        create(world, hosts("a1z a2z"))
        for failed, expected in (("a2x", "a1x a1y a2y a2z"), ("a1x", "a1y a1z a2y a2z")):
            fail(world, failed)
            if loses_log:
                world.lose_log()
            await world.settle()
            living = (each.spec.node_name for each in pods_of(world, "j") if each.status.phase != "Failed")
            assert sorted(living) == expected.split()


def test_a_slice_that_has_lost_all_its_nodes_moves_whole_to_a_rack_of_the_same_block():
    @scenario(hosts("a1x a1y a2x a2y"), racked_queues(), gang("j", 4, asking(BLOCK, slices=[(RACK, 2)]), spec=PATIENT))
    async def _(world):
        await started(world)
        create(world, hosts("a2z a3x a3y b1x b1y"))
        fail(world, "a1x", "a1y")
        await world.settle()
        assert nodes(world) == ["a3x", "a3y", "a2x", "a2y"]


def test_a_gang_whose_rack_has_no_spare_says_so_and_then_starts_again_in_another():
    @scenario(hosts("a1x a1y"), racked_queues(), gang("j", 2, asking(RACK), spec=PATIENT))
    async def _(world):
        await started(world)
        create(world, hosts("a2x a2y"))
        fail(world, "a1y")
        await asyncio.sleep(120)
        assert nodes(world) == ["a1x", ""]
        assert "1 pod must stay in rack a/1, which has room for 0 and lacks room for 1 more" in waiting(world, "j")
        await world.settle()
        assert (nodes(world), len(events(world, "j", "NodeFailures"))) == (["a2x", "a2y"], 1)


def test_a_replacement_that_waits_takes_a_node_that_joins_its_rack():
    @scenario(hosts("a1x a1y a2x"), racked_queues(), gang("j", 2, asking(RACK), spec=PATIENT))
    async def _(world):
        await started(world)
        fail(world, "a1x")
        await asyncio.sleep(120)
        create(world, host("a1z"))
        await world.settle()
        assert (nodes(world), events(world, "j", "NodeFailures")) == (["a1z", "a1y"], [])


def plain_queues():
    return [flavor("any"), *queues("q", {"any": {"cpu": 1000, GPU: 1000}})]


QUEUES = {"racks": (racked_queues, asking(RACK)), "no topology": (plain_queues, {})}


@pytest.mark.parametrize("kind", QUEUES)
def test_replacements_take_the_slots_of_their_ranks(kind):
    made, annotations = QUEUES[kind]

    @scenario(hosts("a1w a1x a1y a1z"), made(), gang("j", 4, annotations, spec=PATIENT))
    async def _(world):
        await started(world)
        before = nodes(world)
        assert slots(world).nodes == tuple(before)
        held = Latecomers(world, lambda rank: rank == 1)
        for rank in (1, 3):
            set_phase(world, by_rank(world)[rank], "Failed")
        await asyncio.sleep(100)
        assert nodes(world) == [before[0], "", *before[2:]]
        held.release()
        await world.settle()
        assert nodes(world) == before == list(slots(world).nodes)


def test_later_indexes_take_over_the_slots_of_those_that_have_finished():
    many = gang("j", 2, asking(RACK), spec={"completions": 5}, runtime="1m")

    @scenario(hosts("a1x a1y a2x"), racked_queues(), many)
    async def _(world):
        world.start()
        await world.settle()
        assert [each.spec.node_name[:2] for each in pods_of(world, "j")] == ["a1"] * 5


class Latecomers:
    """Some ranks' pods are made with a scheduling gate, so that they have not come until they are released."""

    def __init__(self, world, is_late):
        self._world, self._create = world, world.store.create
        gated = create(world, pod("gated", spec={"schedulingGates": [{"name": "example.com/late"}]}))[0]

        def gating(item):
            if isinstance(item, Pod) and is_late(int(item.metadata.labels.get(INDEX, -1))):
                item = replace(item, spec=replace(item.spec, scheduling_gates=gated.spec.scheduling_gates))
            return self._create(item)

        world.store.create = gating

    def release(self):
        self._world.store.create = self._create
        for each in pods_of(self._world, "j"):
            self._world.store.update(each, spec=replace(each.spec, scheduling_gates=()))


@pytest.fixture
def one_is_early(monkeypatch):
    """A Job stands in for a kind whose workers wait for their leader."""
    running = JobKind.running

    def with_one_early(self, workload, started, attempt):
        asked = running(self, workload, started, attempt)
        return asked._replace(pod_sets=(replace(asked.pod_sets[0], early=1),))

    monkeypatch.setattr(JobKind, "running", with_one_early)


@pytest.mark.parametrize("kind", QUEUES)
@pytest.mark.usefixtures("one_is_early")
def test_late_pods_hold_nobody_up_and_keep_their_slots(kind):
    made, annotations = QUEUES[kind]

    @scenario(hosts("a1x a1y a1z"), made(), gang("j", 3, annotations, submit="1s"))
    async def _(world):
        held = Latecomers(world, lambda rank: rank > 0)
        await started(world)
        planned = list(slots(world).nodes)
        create(world, pod("rival", gpus=8))
        await asyncio.sleep(1000)
        assert (nodes(world), world.pod("rival").spec.node_name) == ([planned[0], "", ""], "")
        held.release()
        await world.settle()
        assert nodes(world) == planned


@pytest.mark.usefixtures("one_is_early")
def test_an_early_pod_that_needs_a_scorer_takes_the_late_slots_with_it_to_a_rack_that_holds_them_all():
    # With its sidecar, a pod fits only the hosts with 96 cores.
    cluster = hosts("a1x a1y", cpu=2), hosts("a2x a3x a3y a3z")

    @scenario(*cluster, racked_queues(), gang("j", 2, asking(RACK), submit="1s"))
    async def _(world):
        inject_sidecar(world, 4)
        held = Latecomers(world, lambda rank: rank > 0)
        await started(world)
        assert (nodes(world), slots(world).nodes) == (["a3x", ""], ("a3x", "a3y"))
        held.release()
        await world.settle()
        assert nodes(world) == ["a3x", "a3y"]


def test_a_gang_that_was_started_when_the_log_was_lost_is_placed_in_one_rack():
    @scenario(hosts("a1x a2x a2y b1x"), racked_queues(), gang("j", 2, asking(RACK), submit="1s"))
    async def _(world):
        held = Latecomers(world, lambda rank: rank >= 0)
        await started(world)
        world.lose_log()
        held.release()
        await world.settle()
        assert nodes(world) == ["a2x", "a2y"]


def test_pods_that_are_larger_than_planned_move_together():
    @scenario(
        host("a1x", cpu=2), hosts("a1y a2x a3x a3y a3z"), racked_queues(), gang("j", 2, asking(RACK), submit="1s")
    )
    async def _(world):
        inject_sidecar(world, 4)
        world.start()
        await world.settle()
        assert nodes(world) == ["a3x", "a3y"]


PROPOSALS = {
    "one rack": (asking(RACK), ("a1x", "a1y"), (), True),
    "two racks": (asking(RACK), ("a1x", "a2x"), (), False),
    "a spare in another rack": (asking(RACK), ("a1x", "a1x"), ("a2x",), False),
    "a split slice": (asking(slices=[(HOST, 2)]), ("a1x", "a1y"), (), False),
}


@pytest.mark.parametrize("case", PROPOSALS)
def test_the_binder_verifies_the_domain_and_looks_for_no_other(case):
    annotations, proposed, spares, accepted = PROPOSALS[case]
    pending = gang("j", 2, annotations, template=OURS, spec={"suspend": True})
    bench = Bench(*hosts("a1x a1y a2x"), host("b1x", 16), *racked_queues(), pending)
    *others, binder = bench.cores()
    [proposal] = bench.work("j", others)
    records = binder.step(0.0, [replace(proposal, nodes=proposed, spares=spares)]).records
    assert any(isinstance(record.fact, Admission) for record in records) == accepted
