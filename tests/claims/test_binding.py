"""The binder's writes to resource claims, one scene at a time, with each service apart."""

import asyncio

import msgspec
import pytest
from msgspec.structs import replace

from moorage.binder.core import Binder
from moorage.binder.sync.claim_manifests import split_among_containers
from moorage.events.devices import ContainerRequest, DeviceChoice
from moorage.events.writes import Announce, Bind, CreateObject, NameClaim, PatchClaim, ReserveClaim, SetClaimStatus
from moorage.model.cluster import Node
from moorage.model.devices import ResourceClaim, ResourceSlice
from moorage.model.pods import Pod
from moorage.simulator.cluster import resource_claims
from tests.claims import objects as claims
from tests.claims.objects import FINALIZER, making, using
from tests.claims.support import checks_of, gpu_nodes
from tests.pipeline.world import scenario
from tests.simulator.support import GPU, flavor, job, node, pod, priority_class, queues

EXTENDED = [each for name in ("n0", "n1") for each in (node(name), claims.slice_of(name, 1))]
EXTENDED.append(claims.device_class(extendedResourceName=GPU))
WAYS = {
    "template": [gpu_nodes(1, 1), pod("p", spec=making("one"))],
    "named": [gpu_nodes(1, 1), claims.claim("c"), pod("p", spec=using("c"))],
    "extended": [EXTENDED, pod("p", gpus=1)],
}


def kinds_written(world):
    return [type(each) for each in world.writes if not isinstance(each, Announce)]


def allocations(world):
    return [each.status.allocation for each in world.store.all(ResourceClaim) if each.status.allocation]


async def stopped_at(world, kind):
    """Starts all services, and returns the first write of this kind. It is on its way, and lands if the test says."""
    held, land = [], world.api.write

    async def write(write):
        if isinstance(write, kind) and not held:
            held.append(write)
            await asyncio.sleep(100)
            return replace(await land(Announce(*[""] * 7)), write=write, status=0)
        return await land(write)

    world.api.write = write
    world.start()
    await asyncio.sleep(1)
    return held[0]


def cordon(world, name):
    found = world.store.get(Node, ("", name))
    world.store.update(found, spec=replace(found.spec, unschedulable=True))


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        ("template", [PatchClaim, SetClaimStatus, Bind]),
        ("named", [PatchClaim, SetClaimStatus, Bind]),
        ("extended", [CreateObject, SetClaimStatus, NameClaim, Bind]),
    ],
)
def test_a_pod_costs_the_writes_that_kube_scheduler_makes(way, expected):
    @scenario(*WAYS[way])
    async def _(world):
        world.start()
        await world.settle()
        assert (kinds_written(world), checks_of(world).problems()) == (expected, [])


def test_pods_that_share_a_claim_are_reserved_together():
    @scenario(gpu_nodes(1, cpu=200), claims.claim("c"), pod("p", spec=using("c"), copies=100))
    async def _(world):
        world.start()
        await world.settle()
        assert (len(world.nodes_by_pod()), checks_of(world).problems()) == (100, [])
        assert sum(kind in (PatchClaim, SetClaimStatus, ReserveClaim) for kind in kinds_written(world)) < 10


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("loses_log", [False, True], ids=["log kept", "log lost"])
@pytest.mark.parametrize("moves", [False, True], ids=["node open", "node closed"])
def test_a_crash_before_the_binding_leaks_nothing_even_if_that_binding_lands_late(way, loses_log, moves):
    @scenario(*WAYS[way])
    async def _(world):
        late = await stopped_at(world, Bind)
        world.kill(Binder)
        if moves:
            cordon(world, late.node)
        world.lose_log() if loses_log else world.start(Binder)
        await asyncio.sleep(60)

        assert not (await world.api.write(late)).ok
        assert (len(allocations(world)), checks_of(world).problems()) == (1, [])
        # A claim for extended resources is not taken over, so that pod may go to either node.
        if moves or not (loses_log and way == "extended"):
            assert (world.nodes_by_pod()["p"] != late.node) == moves


@pytest.mark.parametrize("way", WAYS)
def test_a_pod_that_is_put_on_hold_while_the_log_is_lost_gives_its_devices_back(way):
    @scenario(*WAYS[way])
    async def _(world):
        late = await stopped_at(world, Bind)
        held = world.pod("p")
        world.store.update(held, replace(held.metadata, annotations={"moorage.dev/hold": "true"}))
        world.lose_log()
        await world.settle()

        assert (allocations(world), (await world.api.write(late)).ok) == ([], False)


@pytest.mark.parametrize("way", WAYS)
def test_the_device_of_a_pod_that_is_deleted_is_not_given_away_while_its_allocation_can_land(way):
    @scenario(*WAYS[way], claims.template("other"), pod("next", spec=making("other"), submit="5s", copies=2))
    async def _(world):
        late = await stopped_at(world, SetClaimStatus)
        world.cluster.controllers.claim_lag = 500
        world.store.remove(world.pod("p"))
        await asyncio.sleep(200)

        assert not (await world.api.write(late)).ok
        assert (len(world.nodes_by_pod()), checks_of(world).problems()) == (2, [])


@pytest.mark.parametrize("way", WAYS)
def test_a_pod_whose_slice_goes_before_its_claim_is_allocated_finds_another(way):
    @scenario(*WAYS[way])
    async def _(world):
        write = await stopped_at(world, PatchClaim | CreateObject)
        [placement] = world.state.placements.values()
        world.store.remove(world.store.get(ResourceSlice, ("", placement.node)))
        assert (await world.api.write(write)).ok
        await world.settle()

        assert (world.nodes_by_pod()["p"] != placement.node, checks_of(world).problems()) == (True, [])


@pytest.mark.parametrize("way", WAYS)
def test_a_device_that_another_scheduler_allocates_a_moment_earlier_is_given_back(way):
    @scenario(*WAYS[way])
    async def _(world):
        write = await stopped_at(world, SetClaimStatus)
        node = write.status.allocation.devices.results[0].pool
        status = {"allocation": claims.allocation(node, 0), "reservedFor": [claims.consumer("theirs", "uid")]}
        world.store.create(msgspec.convert(claims.claim("theirs", namespace="default", status=status), ResourceClaim))
        assert (await world.api.write(write)).ok
        await world.settle()

        assert world.nodes_by_pod()["p"] != node
        assert checks_of(world).problems() == ["claim theirs is allocated for ['uid']"]


def test_a_generated_claim_that_is_deleted_midway_is_made_again():
    @scenario(*WAYS["template"])
    async def _(world):
        await stopped_at(world, SetClaimStatus)
        resource_claims.delete(world.store.all(ResourceClaim)[0], world.store, world.cluster.agenda)
        await world.settle()

        assert (list(world.nodes_by_pod()), checks_of(world).problems()) == (["p"], [])


def test_a_pod_is_told_when_the_server_refuses_its_allocation_and_the_claim_is_left_as_it_was():
    @scenario(*WAYS["named"])
    async def _(world):
        world.refuse = lambda write: 403 * isinstance(write, SetClaimStatus)
        world.start()
        await asyncio.sleep(0.5)

        assert "the test says no" in world.pod("p").status.condition("PodScheduled").message
        assert FINALIZER not in world.store.all(ResourceClaim)[0].metadata.finalizers
        world.refuse = lambda write: 0
        await world.settle()
        assert world.nodes_by_pod()


QUICK = making("one") | {"terminationGracePeriodSeconds": 1}
QUEUE = flavor("f"), queues("q", {"f": {"cpu": 9}}, preemption={"withinClusterQueue": "LowerPriority"})


@pytest.mark.parametrize(
    "work",
    [
        [pod("low", spec=QUICK, copies=2), pod("high", priority=9, spec=QUICK, submit="10s")],
        [
            *(job(f"low{index}", "q", template=QUICK) for index in range(2)),
            job("high", "q", template=QUICK, priority_class="high", submit="10s"),
        ],
    ],
    ids=["pod", "Job"],
)
def test_a_preemptor_waits_until_the_claim_controller_has_freed_the_device(work):
    def running(world):
        return sorted(name[:3] for name in world.nodes_by_pod())

    @scenario(gpu_nodes(2), *QUEUE, priority_class("high", 9), *work)
    async def _(world):
        world.cluster.controllers.claim_lag = 20
        world.start()
        await asyncio.sleep(25)
        assert (running(world), len(allocations(world))) == (["low"], 2)
        await asyncio.sleep(10)

        assert (running(world), checks_of(world).problems()) == (["hig", "low"], [])
        assert not any(each.false_starts or each.failures for each in world.state.attempts.values())


def test_a_failed_pods_device_is_kept_for_its_replacement_however_slowly_it_is_freed():
    @scenario(gpu_nodes(2), *QUEUE, job("j", "q", 2, template=QUICK), pod("rival", spec=QUICK, submit="1s"))
    async def _(world):
        world.cluster.controllers.claim_lag = 20
        world.start()
        await world.settle()
        failed = world.store.all(Pod)[0]
        world.store.update(failed, status=replace(failed.status, phase="Failed"))
        await world.settle()

        checks = checks_of(world)
        assert (len(checks.running), world.pod("rival").spec.node_name, checks.problems()) == (2, "", [])


@pytest.mark.parametrize(
    ("containers", "total"),
    [("1 2", 3), ("2i 1 2", 3), ("3i 1", 3), ("3i 1 1 1", 3), ("1 2i 1", 3), ("4i 2i", 4), ("1i 5 2i 1", 7)],
)
def test_each_container_gets_its_extended_resources_and_none_shares_with_one_that_runs_beside_it(containers, total):
    """A count with an i is that of an init container that is no sidecar."""
    asking = [ContainerRequest(f"c{i}", i, GPU, int(each[0]), "i" in each) for i, each in enumerate(containers.split())]
    fact = type("Pod", (), {"extended_requests": asking})

    made = split_among_containers(fact, [DeviceChoice(GPU, "driver", "pool", f"gpu-{i}") for i in range(total)])

    def devices_of(container):
        requests = [each.request_name for each in made.mappings if each.container_name == container.container]
        return {each.device for each in made.devices if each.request in requests}

    assert len(made.devices) == sum(count for _, count in made.requests.values()) == total
    for each in asking:
        assert len(devices_of(each)) == each.count or (each.ends_first and len(devices_of(each)) > each.count)
        earlier = (other for other in asking[: each.position] if not other.ends_first)
        assert all(devices_of(each).isdisjoint(devices_of(other)) for other in earlier)
