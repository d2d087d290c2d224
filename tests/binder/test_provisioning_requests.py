"""ProvisioningRequests on the virtual clock: with the test as the autoscaler, and then with the simulated one."""

import asyncio

import pytest

from moorage.binder.core import Binder
from moorage.bus.memory import MemoryBus
from moorage.events.writes import CreateObject
from moorage.model.controllers import Job
from moorage.model.provisioning_requests import CONSUMES, PodTemplate, ProvisioningRequest
from tests.kinds.support import made as operated
from tests.pipeline.world import scenario
from tests.simulator.support import (
    GPU,
    by_name,
    flavor,
    job,
    manifest,
    node,
    pod_group,
    pod_spec,
    priority_class,
    queues,
    simulate,
)

QUEUE = queues("q", {"f": {"cpu": 8, GPU: 8}})


def asking(name="f", timeout=None, **fields):
    spec = {"provisioningTimeout": timeout} if timeout else {}
    return flavor(name, nodeLabels={"pool": name}, provisioning={"provisioningClassName": name, **fields}, **spec)


def pooled(name, pool="f", **options):
    return node(name, labels={"pool": pool}, **options)


def job_set(*roles):
    """Each role is a name, a pod count and a PodSpec."""
    jobs = [
        {"name": name, "replicas": count, "template": {"spec": {"template": {"spec": spec}}}}
        for name, count, spec in roles
    ]
    return operated("JobSet", "set", {"replicatedJobs": jobs})


def requests(world):
    return world.store.all(ProvisioningRequest)


def made(world):
    return [each.object.name for each in world.writes if isinstance(each, CreateObject) and "spec" in each.content]


def answer(world, *types, details=None):
    [request] = requests(world)
    conditions = [{"type": each, "status": "True", "message": "no stock"} for each in types]
    world.store.update(request, status={"conditions": conditions, "provisioningClassDetails": details or {}})


def marks(world, name="j"):
    return world.store.get(Job, ("default", name)).metadata.annotations


def counts(request):
    return [each["count"] for each in request.spec["podSets"]]


async def begin(world):
    world.start()
    await asyncio.sleep(1)


def test_retries_back_off_as_kueues_do_without_quota_and_outlast_the_log():
    @scenario(asking(retryStrategy={"backoffMaxSeconds": 200}), QUEUE, job("j", "q"))
    async def _(world):
        await begin(world)
        for pause in (60, 120, 200):
            answer(world, "Failed")
            await asyncio.sleep(1)
            world.lose_log()
            await asyncio.sleep(pause - 2)
            assert (requests(world), world.store.all(PodTemplate), world.charged_cpu()) == ([], [], 0)
            assert "failed: no stock; it is backing off" in marks(world)["moorage.dev/waiting"]
            await asyncio.sleep(2)
        answer(world, "Failed")
        await world.settle()
        assert (marks(world)["moorage.dev/hold"], requests(world), len(set(made(world)))) == ("true", [], 4)


@pytest.mark.parametrize("work", [job("j", "q"), pod_group("j", "q", 2)], ids=["job", "group"])
def test_the_next_flavor_is_tried_when_the_retries_are_spent(work):
    both = queues("q", {"f": {"cpu": 8}, "g": {"cpu": 8}})

    @scenario(asking(retryStrategy={"backoffLimitCount": 0}), asking("g"), both, work)
    async def _(world):
        await begin(world)
        answer(world, "Failed")
        await world.settle()
        assert [each.spec["provisioningClassName"] for each in requests(world)] == ["g"]


@pytest.mark.parametrize(("timeout", "left"), [(None, 1), ("1h", 0)])
def test_a_request_has_a_time_limit_only_if_its_flavor_gives_one(timeout, left):
    @scenario(asking(timeout=timeout), QUEUE, job("j", "q"))
    async def _(world):
        await begin(world)
        await asyncio.sleep(86400)
        assert (len(requests(world)), len(made(world)), world.charged_cpu()) == (left, 1, left)


def test_it_asks_again_if_the_nodes_of_a_provisioned_request_never_come():
    @scenario(asking(), QUEUE, job("j", "q"))
    async def _(world):
        await begin(world)
        answer(world, "Provisioned")
        await asyncio.sleep(630)
        assert "was provisioned, but the pods did not fit in time" in marks(world)["moorage.dev/waiting"]
        await world.settle()
        assert (len(requests(world)), len(made(world))) == (1, 2)


@pytest.mark.parametrize("detail", [{"pool": "another"}, {"id": "not a label"}])
def test_a_detail_that_cannot_be_a_selector_fails_the_request(detail):
    updates = [{"key": key, "valueFromProvisioningClassDetail": key} for key in ("pool", "id")]

    @scenario(asking(podSetUpdates={"nodeSelector": updates}), QUEUE, job("j", "q"))
    async def _(world):
        await begin(world)
        answer(world, "Provisioned", details=detail)
        await asyncio.sleep(1)
        assert f"cannot be the value of the node selector {next(iter(detail))}" in marks(world)["moorage.dev/waiting"]


@pytest.mark.parametrize("work", [job("j", "q", 2), pod_group("j", "q", 2)], ids=["job", "group"])
@pytest.mark.parametrize("seed", range(3))
def test_no_restart_or_loss_of_log_makes_a_second_request(work, seed):
    @scenario(asking(), QUEUE, work, pooled("n", submit="5m"), seed=seed, max_lag=0.1)
    async def _(world):
        world.start()
        for step in (lambda: None, lambda: answer(world, "Provisioned"), lambda: None):
            await asyncio.sleep(100)
            step()
            world.start(Binder)
            await asyncio.sleep(10)
            world.lose_log()
        await world.settle()
        [request] = requests(world)
        assert (made(world), len(world.store.all(PodTemplate))) == ([request.metadata.name], 1)
        assert [world.pod(name).metadata.annotations[CONSUMES] for name in world.nodes_by_pod()] == made(world) * 2


def test_what_a_lost_log_left_half_made_or_undeleted_is_cleaned_up():
    @scenario(asking(), QUEUE, job("j", "q"))
    async def _(world):
        world.refuse = lambda write: isinstance(write, CreateObject) and "spec" in write.content and 403
        await begin(world)
        assert "the API server denies its ProvisioningRequest" in marks(world)["moorage.dev/waiting"]
        [left] = world.store.all(PodTemplate)
        world.kill()
        world.refuse, world.bus = lambda write: 0, MemoryBus()
        await begin(world)
        [template], [request] = world.store.all(PodTemplate), requests(world)
        assert left.metadata.name != template.metadata.name == request.spec["podSets"][0]["podTemplateRef"]["name"]


def test_a_request_that_somebody_deletes_is_made_again():
    @scenario(asking(), QUEUE, job("j", "q"))
    async def _(world):
        await begin(world)
        world.store.remove(*requests(world))
        await world.settle()
        assert (len(requests(world)), len(made(world))) == (1, 2)


def test_a_preemptor_takes_the_quota_and_the_request_is_withdrawn():
    small = queues("q", {"f": {"cpu": 8}}, preemption={"withinClusterQueue": "LowerPriority"})
    urgent = job("urgent", "q", 1, priority_class="high", submit="1m")

    @scenario(asking(), small, priority_class("high", 9), pooled("n", cpu=1), job("j", "q", 8), urgent)
    async def _(world):
        await begin(world)
        assert len(requests(world)) == 1
        await world.settle()
        assert (requests(world), world.charged_cpu(), list(world.nodes_by_pod().values())) == ([], 1, ["n"])


ROLES = ("head", 1, pod_spec(1)), ("a", 2, pod_spec(1, gpus=1)), ("b", 3, pod_spec(1, gpus=1))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [1, 2, 3]),
        ({"managedResources": [GPU]}, [2, 3]),
        # An operator gives each pod set labels of its own.
        ({"podSetMergePolicy": "IdenticalPodTemplates"}, [1, 2, 3]),
        ({"podSetMergePolicy": "IdenticalWorkloadSchedulingRequirements"}, [1, 5]),
    ],
)
def test_an_operators_pod_sets_are_asked_for_before_any_pod_exists(fields, expected):
    @scenario(asking(**fields), QUEUE, manifest("v1", "Namespace", "default"))
    async def _(world):
        world.store.create(job_set(*ROLES))
        await begin(world)
        [request] = requests(world)
        assert (counts(request), len(world.store.all(PodTemplate))) == (expected, len(expected))
        assert [each.kind for each in request.metadata.owner_references] == ["JobSet"]


def test_work_that_needs_no_managed_resource_or_fits_existing_nodes_makes_no_request():
    work = job("cpus", "q", cpu=2), job("fits", "q", gpus=1)

    @scenario(asking(managedResources=[GPU]), QUEUE, pooled("n", cpu=1, gpus=1), *work)
    async def _(world):
        await begin(world)
        assert (made(world), world.charged_cpu(), len(world.nodes_by_pod())) == ([], 3, 1)


def test_a_simulated_request_is_provisioned_once_all_its_pods_fit():
    nodes = [pooled(f"n{minute}", cpu=2, submit=f"{minute}m") for minute in (10, 20, 30, 40)]
    result = simulate(asking(), QUEUE, nodes, job("big", "q", 2, cpu=2), job("late", "q", 2, cpu=2, submit="1m"))
    started = {name: each["admittedAt"] for name, each in by_name(result["workloads"]).items()}
    assert started == {"big": 1200, "late": 2400}
    assert len({each["node"] for each in result["pods"]}) == 4


def test_a_simulated_job_set_is_placed_in_one_rack_once_its_nodes_have_come():
    levels = manifest("moorage.dev/v1", "Topology", "racks", spec={"levels": [{"nodeLabel": "rack"}]})
    by_rack = asking()
    by_rack["spec"]["topologyName"] = "racks"
    racks = {"a": "r1", "b": "r2", "c": "r2"}
    nodes = [node(name, cpu=1, labels={"pool": "f", "rack": rack}, submit="5m") for name, rack in racks.items()]
    pods = {"metadata": {"annotations": {"moorage.dev/podset-required-topology": "rack"}}, "spec": pod_spec(1)}
    spec = {"replicatedJobs": [{"name": "workers", "replicas": 2, "template": {"spec": {"template": pods}}}]}
    work = manifest("jobset.x-k8s.io/v1alpha2", "JobSet", "set", labels={"moorage.dev/queue-name": "q"}, spec=spec)
    result = simulate(levels, by_rack, QUEUE, nodes, work)
    assert (result["workloads"][0]["admittedAt"], sorted(each["node"] for each in result["pods"])) == (300, ["b", "c"])


def test_later_work_asks_too_and_does_not_take_the_first_nodes_of_a_request():
    @scenario(asking(), QUEUE, pooled("n", submit="1m"), job("big", "q", 6), job("small", "q", submit="2m"))
    async def _(world):
        world.start()
        await world.settle()
        assert (sorted(map(counts, requests(world))), world.nodes_by_pod()) == ([[1], [6]], {})
