"""The binder only verifies. A pod that needs another node than it was promised goes back to a scorer."""

import asyncio
import traceback
from collections import Counter

import pytest
from msgspec.structs import replace

from moorage.binder.lifecycle.slots import with_slots
from moorage.events.admissions import Admission, Slots
from moorage.events.writes import Bind
from moorage.model.cluster import Node
from moorage.model.pods import Condition, Pod
from moorage.placement.placer import Placer
from tests.binder.support import edit_spec, inject_sidecar, starts
from tests.pipeline.world import manifests_of, scenario
from tests.simulator.support import (
    ZONE,
    by_name,
    claim,
    flavor,
    job,
    mounting,
    node,
    pod,
    pod_group,
    queues,
    simulate,
    storage_class,
    volume,
)

QUEUE = flavor("f"), queues("q", {"f": {"cpu": 99}})
ELASTIC = flavor("f", autoscaled=True), QUEUE[1]
GATED = {"schedulingGates": [{"name": "example.com/later"}]}


@pytest.fixture(autouse=True)
def the_binder_never_searches(monkeypatch):
    def guarded(search):
        def unless_binder(*arguments, **options):
            callers = {frame.f_globals["__name__"] for frame, _ in traceback.walk_stack(None)}
            assert "moorage.binder.core" not in callers, f"the binder called {search.__name__}"
            return search(*arguments, **options)

        return unless_binder

    for name in ("best_nodes", "best_nodes_with_spares", "ranked_nodes"):
        monkeypatch.setattr(Placer, name, guarded(getattr(Placer, name)))


def term(kind, key, **labels):
    terms = [{"topologyKey": key, "labelSelector": {"matchLabels": labels}}]
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}


def racks(**sizes):
    return [node(f"{rack}{i}", 1, labels={"rack": rack}) for rack, size in sizes.items() for i in range(size)]


def one_rack_job(pods, **template):
    made = job("j", "q", pods, template=term("podAffinity", "rack", gang="j") | template)
    made["spec"]["template"]["metadata"] = {"labels": {"gang": "j"}}
    return made


def admission(world):
    (only,) = world.state.admissions.values()
    return only


def cordon(world, *names, cordoned=True):
    for name in names:
        edit_spec(world, Node, ("", name), unschedulable=cordoned)


def ungate(world):
    for each in list(world.store.all(Pod)):
        world.store.update(each, spec=replace(each.spec, scheduling_gates=()))


def fail(world, *names):
    for each in map(world.pod, names):
        world.store.update(each, status=replace(each.status, phase="Failed", conditions=(Condition("Ready", "False"),)))


def running(world):
    pods = (each for each in world.store.all(Pod) if each.spec.node_name and each.status.phase != "Failed")
    return {each.metadata.name: each.spec.node_name for each in pods}


def reasons(world):
    return {each.name: each.scheduled.reason for each in world.state.pods.values() if each.scheduled and not each.node}


def trips(world):
    """How often unplaced pods were sent to a scorer."""
    requests = (item for topic, batch in world.sent if topic == "requests" for item in batch.items)
    return sum(each.workload.startswith("unplaced/") for each in requests)


def leftovers(world):
    state = world.state
    return [*state.pending, *state.refusals, *admission(world).unplaced, *(id for id in state.attempts if "/" in id)]


def test_pods_that_fit_their_slots_do_not_go_to_a_scorer_and_nor_do_their_replacements():
    @scenario(racks(a=3), *QUEUE, one_rack_job(3))
    async def _(world):
        world.start()
        await world.settle()
        fail(world, next(iter(running(world))))
        await world.settle()
        assert (sorted(running(world).values()), trips(world)) == (["a0", "a1", "a2"], 0)


def test_first_pods_are_checked_in_the_order_that_was_found_and_without_their_slots():
    # A pod with affinity to its own label may start in any rack only while no other pod has that label.
    nodes = node("a", 2, labels={"rack": "a"}), node("b", 1, labels={"rack": "b"})
    follower = pod_group("g", "q", 1, size=3, labels={"app": "x"}, spec=term("podAffinity", "rack", app="x"))
    follower[0]["spec"]["nodeSelector"] = {"rack": "b"}
    others = pod_group("g", "q", 2, size=3, first=1, labels={"app": "x"}, spec={"nodeSelector": {"rack": "a"}})

    @scenario(*nodes, *QUEUE, others, follower)
    async def _(world):
        world.start()
        await world.settle()
        assert (running(world), trips(world)) == ({"g-0": "b", "g-1": "a", "g-2": "a"}, 0)


@pytest.mark.parametrize(
    ("index", "nodes", "order"),
    [(0, "a", (2, 0, 1)), (1, "c", (1, 0, 2)), (1, "cd", (3, 1, 0, 2)), (1, "dc", ()), (0, "ax", ()), (0, "b", ())],
)
def test_the_order_survives_shrinking_but_not_moving(index, nodes, order):
    slots = Slots(None, ("a", "b")), Slots(None, ("c", "d"))
    names = dict.fromkeys(("id", "namespace", "local_queue", "cluster_queue"), "")
    whole = Admission(**names, attempt=0, priority=0, queued_at=0, at=0, grants=(), slots=slots, order=(3, 1, 0, 2))
    assert with_slots(whole, index, dict(enumerate(nodes))).order == order


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("spare", [0, 1])
def test_a_gang_that_loses_a_node_before_its_pods_come_moves_whole_or_within_its_rack(spare, seed):
    options = {"seed": seed, "scorers": 2, "max_lag": 0.02 * seed}

    @scenario(racks(a=3 + spare), *QUEUE, one_rack_job(3, **GATED), **options)
    async def _(world):
        world.start()
        await asyncio.sleep(10)
        lost = admission(world).slots[0].nodes[-1]
        cordon(world, lost)
        world.cluster.arrive(manifests_of(racks(c=2) if spare else racks(b=3, c=2)))
        await asyncio.sleep(10)
        ungate(world)
        await world.settle()
        nodes = sorted(running(world).values())
        assert (Counter(name[0] for name in nodes), lost in nodes) == ({"a" if spare else "b": 3}, False)
        assert (sorted(admission(world).slots[0].nodes), len(world.state.occupants)) == (nodes, 3)
        assert (len(starts(world)), leftovers(world)) == (1, [])


def test_a_volume_that_appears_before_the_pods_come_does_not_displace_the_one_kept_for_them():
    shared = {"accessModes": ["ReadWriteMany"]}
    only_a0 = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["a0"]}
    local = shared | {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [only_a0]}]}}}
    storage = storage_class("s", provisioner="kubernetes.io/no-provisioner", wait=True), claim("c", "s", spec=shared)
    volumes = volume("kept", "s", "9Gi", spec=shared), volume("smaller", "s", spec=local, submit="5s")
    gang = job("j", "q", 2, template=mounting("c") | GATED)

    @scenario(node("a0", "1900m"), node("a1", 1), *QUEUE, *storage, *volumes, gang)
    async def _(world):
        world.start()
        await asyncio.sleep(10)
        assert admission(world).slots[0].nodes == ("a0", "a1")
        ungate(world)
        await world.settle()
        assert (sorted(running(world).values()), trips(world)) == (["a0", "a1"], 0)
        assert world.state.volume_claims["default/c"].volume == "kept"


def test_a_gang_that_could_only_split_binds_nothing_and_is_evicted():
    @scenario(racks(a=3, b=2), *QUEUE, one_rack_job(3, **GATED))
    async def _(world):
        world.start()
        await asyncio.sleep(10)
        cordon(world, "a2")
        ungate(world)
        await asyncio.sleep(1)
        assert [each.false_starts for each in world.state.attempts.values()] == [1]
        assert not any(isinstance(write, Bind) for write in world.writes)


def test_provisioned_pods_get_the_complete_search_and_are_no_workload_to_users():
    group = pod_group("g", "q", 1, 4, size=3), pod_group("g", "q", 2, 3, size=3, first=1)
    objects = *ELASTIC, *group, node("four", 4, submit="1m"), node("six", 6, submit="2m")
    waiting = simulate(*objects, until="90s")
    assert [(each["state"], each["message"][:3]) for each in waiting["pods"]] == [("Pending", "0/1")] * 3
    assert [each["name"] for each in waiting["workloads"]] == ["g"]
    nodes = {name: each["node"] for name, each in by_name(simulate(*objects)["pods"]).items()}
    assert nodes == {"g-0": "four", "g-1": "six", "g-2": "six"}


@pytest.mark.parametrize("lose_log", [False, True])
def test_refused_pods_call_the_autoscaler_cost_nothing_while_they_wait_and_outlast_a_restart(lose_log):
    @scenario(*ELASTIC, node("small", "500m"), job("j", "q", 2), node("late", 2, submit="4m"))
    async def _(world):
        world.start()
        await asyncio.sleep(100)
        assert (list(reasons(world).values()), trips(world)) == (["Unschedulable"] * 2, 1)
        (world.lose_log if lose_log else world.start)()
        await world.settle()
        assert (list(running(world).values()), len(starts(world)), leftovers(world)) == (["late"] * 2, 1, [])


def test_a_replacement_that_fits_nowhere_stays_in_its_rack_and_holds_up_no_other():
    @scenario(racks(a=3), *QUEUE, one_rack_job(3))
    async def _(world):
        world.start()
        await world.settle()
        world.cluster.arrive(manifests_of(racks(a=4, b=3)[3:]))
        cordon(world, "a0", "a1")
        fail(world, *(name for name, on in running(world).items() if on != "a2"))
        await world.settle()
        assert (sorted(running(world).values()), list(reasons(world).values())) == (["a2", "a3"], ["Unschedulable"])
        cordon(world, "a1", cordoned=False)
        await world.settle()
        assert (sorted(running(world).values()), leftovers(world)) == (["a1", "a2", "a3"], [])
        assert sorted(admission(world).slots[0].nodes) == ["a1", "a2", "a3"]


def test_a_larger_replacement_takes_the_room_of_two_slots_and_the_node_is_not_overcommitted():
    @scenario(node("n", 2), *QUEUE, job("j", "q", 2))
    async def _(world):
        world.start()
        await world.settle()
        inject_sidecar(world, 1)
        fail(world, *running(world))
        await world.settle()
        assert (list(running(world).values()), len(world.state.occupants)) == (["n"], 1)


def test_a_proposal_whose_node_has_gone_is_tried_again_and_its_attempts_are_forgotten():
    @scenario(*ELASTIC, job("j", "q"))
    async def _(world):
        world.start()
        await asyncio.sleep(10)
        send = world.bus.send

        async def late(topic, batch):
            if topic == "proposals" and "second" not in world.state.nodes:
                cordon(world, "first")
                world.cluster.arrive(manifests_of([node("second")]))
                await asyncio.sleep(1)
            await send(topic, batch)

        world.bus.send = late
        world.cluster.arrive(manifests_of([node("first")]))
        await world.settle()
        assert (list(running(world).values()), trips(world), leftovers(world)) == (["second"], 3, [])


def test_unplaced_pods_that_are_deleted_leave_nothing_behind():
    @scenario(*ELASTIC, pod_group("g", "q", 2))
    async def _(world):
        world.start()
        await asyncio.sleep(10)
        state = world.state
        assert (len(state.pending), len(state.refusals)) == (1, 1)
        for each in list(world.store.all(Pod)):
            world.store.remove(each)
        await world.settle()
        assert [*state.pending, *state.refusals, *state.attempts, *state.admissions, *state.classes] == []


def waiting_preemptor(*objects, spec=None):
    """The node of a pod that has preempted one which takes an hour to leave node n."""
    low = pod("low", on="n", spec={"terminationGracePeriodSeconds": 3600})
    high = pod("high", priority=5, labels={"app": "high"}, spec=spec, submit="1s")
    return by_name(simulate(node("n", 1, zone="x"), low, high, *objects, until="2m")["pods"])["high"]["node"]


def test_a_waiting_preemptor_takes_a_node_that_is_freed():
    assert waiting_preemptor(node("m", 1), pod("brief", on="m", priority=9, runtime="1m")) == "m"


@pytest.mark.parametrize("whose", ["its own", "the other pod's"])
def test_a_waiting_preemptor_takes_a_node_whose_zone_is_opened_by_a_pod_leaving_another(whose):
    own = term("podAntiAffinity", ZONE, app="brief") if whose == "its own" else None
    other = None if own else term("podAntiAffinity", ZONE, app="high")
    brief = pod("brief", "100m", on="tiny", priority=9, labels={"app": "brief"}, spec=other, runtime="1m")
    assert waiting_preemptor(node("tiny", "100m", zone="y"), node("free", zone="y"), brief, spec=own) == "free"
