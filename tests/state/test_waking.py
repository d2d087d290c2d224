"""A release wakes only the refused work that it can help, in order."""

import asyncio
from operator import le
from random import Random
from types import SimpleNamespace

import pytest

from moorage.events.decisions import Refusal
from moorage.flavor_assigner.core import FlavorAssigner
from moorage.queue_manager.core import QueueManager
from moorage.state.fold import State
from moorage.state.refusals.released_quota import ReleasedQuota
from moorage.state.waking.size_index import Entry, SizeIndex
from tests.benchmarks.backlogs import BACKLOGS
from tests.pipeline.world import scenario
from tests.simulator.support import by_name, flavor, job, logged, node, pod, queues, simulate

# A node and a queue in which four cores can be used.
FOUR_CORES = {
    "quota": (node("n", cpu=99), flavor("f"), queues("q", {"f": {"cpu": 4}})),
    "nodes": (node("n", cpu=4), flavor("f"), queues("q", {"f": {"cpu": 99}})),
}


def admitted(world):
    return sorted(admission.name for admission in world.state.admissions.values())


@pytest.mark.parametrize("seed", range(5))
def test_the_index_finds_what_a_scan_finds(seed):
    random, index, entries, room = Random(seed), SizeIndex(), [], (0, 0)

    def fits(size, workload):
        return all(map(le, size, room))

    for order in random.sample(range(400), 400):
        workload = SimpleNamespace(node_order=SimpleNamespace(default=order))
        entries.append(Entry(order, (random.randrange(50), random.randrange(50)), workload))
        index.add(entries[-1])
        if random.random() < 0.4:
            index.remove(entries.pop(random.randrange(len(entries))))
        before, room = room, (random.randrange(30), random.randrange(30))
        if not all(map(le, room, before)):
            index.reconsider()
        assert index.several(fits, 3) == sorted(each for each in entries if fits(each.size, None))[:3]


@pytest.mark.parametrize(
    "name", ["sizes-quota", "sizes-nodes", "sizes-both", "sizes-pods", "sweep-nodes", "sweep-apart", "sweep-filtered"]
)
def test_a_drain_writes_a_few_refusals_for_each_workload(name):
    records = [record.fact for _, _, record in logged(BACKLOGS[name](200))]
    assert 0 < sum(isinstance(each, Refusal) and not each.cleared for each in records) <= 2.5 * 200


@pytest.mark.parametrize("short", FOUR_CORES)
def test_a_newcomer_does_not_take_what_a_release_frees_for_those_ahead(short):
    waiting = [job(f"w{index}", "q", cpu=f"{1000 + index}m", submit="1s") for index in range(6)]
    first, late = job("first", "q", cpu=4, runtime="1m"), job("late", "q", cpu="1100m", submit="1m")
    result = by_name(simulate(*FOUR_CORES[short], first, waiting, late)["workloads"])
    assert [name for name, each in result.items() if each["admittedAt"] == 60] == ["w0", "w1", "w2"]


def test_a_new_pod_does_not_take_the_room_of_older_ones():
    waiting = [pod(f"w{index}", f"{1000 + index}m", submit="1s") for index in range(6)]
    pods = simulate(node("n"), pod("first", 4, runtime="1m"), waiting, pod("late", "1100m", submit="1m"))["pods"]
    assert sorted(each["name"] for each in pods if each["state"] == "Running") == ["w0", "w1", "w2"]


def test_an_idle_node_that_does_not_suit_and_withheld_quota_wake_nobody():
    idle = node("idle", cpu=99, spec={"taints": [{"key": "other", "effect": "NoSchedule"}]})
    lender = queues("lender", {"f": {"cpu": {"nominalQuota": 99, "lendingLimit": 0}}}, cohortName="all")
    for cores, quota in (4, 99), (99, 4):
        jobs = [job(f"j{index}", "q", cpu=f"{3000 + index}m", runtime="1m") for index in range(30)]
        ours = queues("q", {"f": {"cpu": quota}}, cohortName="all")
        facts = [record.fact for _, _, record in logged(node("n", cpu=cores), idle, flavor("f"), ours, lender, jobs)]
        assert 29 <= sum(isinstance(each, Refusal) and not each.cleared for each in facts) <= 60


@pytest.mark.parametrize("short", FOUR_CORES)
def test_new_processes_go_on_waking_in_order(short):
    jobs = [job(f"j{index}", "q", cpu=f"{3000 + index}m", runtime="1m") for index in range(5)]

    @scenario(*FOUR_CORES[short], jobs, max_lag=0.05)
    async def _(world):
        world.start()
        await asyncio.sleep(90)
        assert admitted(world) == ["j1"]
        assert len(world.state.eased_refusals) == 3
        world.start(QueueManager, FlavorAssigner)
        for name in "j2", "j3", "j4":
            await asyncio.sleep(60)
            assert admitted(world) == [name]


def test_a_replay_of_a_compacted_log_agrees_on_what_is_eased():
    jobs = [job(f"j{index}", "q", cpu=f"{3000 + index}m", runtime="1m") for index in range(5)]
    log = [(offset, record) for offset, at, record in logged(*FOUR_CORES["nodes"], jobs) if at < 90]
    latest = {(record.tag, record.id): offset for offset, record in log}
    live, replayed = State(), State()
    for offset, record in log:
        live.apply(offset, record)
        if record.fact and latest[record.tag, record.id] == offset:
            replayed.apply(offset, record)
    replayed.end_replay()
    assert len(live.eased_refusals) == 3
    assert replayed.eased_refusals.keys() == live.eased_refusals.keys()
    assert replayed.active_refusals.keys() == live.active_refusals.keys()


def test_released_quota_is_forgotten_with_the_last_refusal_that_waits_for_it():
    released, pool = ReleasedQuota(), ("q", "f", "cpu")
    released.add("class", {pool: 2})
    assert [list(released.release({pool: 1})) for _ in range(2)] == [[], ["class"]]
    released.discard("class")
    assert not any(vars(released).values())
