"""An operator's object through its queue. Each test does by hand what the operator would."""

import asyncio
from hashlib import sha1

import pytest
from msgspec import convert
from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.events.writes import Bind, DeletePod, PatchJob
from moorage.model.adapters import Adapter
from moorage.model.controllers import Job
from moorage.model.pods import Pod
from tests.binder.support import create, delete, job_named, never_leaves, nodes_of, pods_of, set_phase, set_ready, used
from tests.kinds.support import (
    QUEUED,
    child_job,
    current,
    edit,
    is_suspended,
    job_set,
    leader_worker_set,
    made,
    make_pods,
    pod_group_object,
    ray_cluster_spec,
    replicated,
    runtime,
    template,
)
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, manifest, node, pod, priority_class, queues

QUEUE = [
    node("n", 32),
    flavor("f"),
    *queues("q", {"f": {"cpu": 6}}, preemption={"withinClusterQueue": "LowerPriority"}),
    priority_class("high", 10),
]
URGENT = job("high", "q", cpu=6, priority_class="high", runtime="10m")
GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"


def told(world, item):
    return current(world, item).metadata.annotations.get("moorage.dev/waiting", "")


async def started(world, *items):
    world.start()
    await world.settle()
    stored = [world.store.create(each) for each in items]
    await asyncio.sleep(1)
    return stored[0]


@pytest.mark.parametrize("loses_log", [False, True])
def test_a_job_set_waits_starts_whole_is_preempted_by_suspending_and_finishes(loses_log):
    @scenario(*QUEUE)
    async def _(world):
        item = await started(world, job_set("j", replicated("driver", 1), replicated("workers", 2, replicas=2)))
        assert (is_suspended(world, item), used(world)) == (False, 5)
        child = world.store.create(child_job(world, item, "j-workers", QUEUED))
        make_pods(world, item, "workers", owner=child)
        await asyncio.sleep(1)
        assert nodes_of(world, "j") == [""] * 4
        make_pods(world, item, "driver", owner=child)
        await asyncio.sleep(1)
        if loses_log:
            world.lose_log()
        await asyncio.sleep(1)
        assert (nodes_of(world, "j"), used(world), len(world.state.workloads)) == (["n"] * 5, 5, 1)

        create(world, URGENT)
        await asyncio.sleep(1)
        assert (is_suspended(world, item), any(isinstance(each, DeletePod) for each in world.writes)) == (True, False)
        for each in pods_of(world, "j"):
            delete(world, each)
        await asyncio.sleep(60)
        assert (nodes_of(world, "high"), "quota" in told(world, item)) == (["n"], True)
        await asyncio.sleep(600)
        assert (is_suspended(world, item), told(world, item), used(world)) == (False, "", 5)
        edit(world, item, "status.conditions", [{"type": "Completed", "status": "True"}])
        await world.settle()
        assert used(world) == 0
        assert {each.job.name for each in world.writes if isinstance(each, PatchJob)} == {"j", "high"}


@pytest.mark.parametrize("lag", [2, 25])
def test_a_pod_that_is_seen_before_the_job_between_waits_for_it(lag):
    @scenario(*QUEUE)
    async def _(world):
        item = await started(world, job_set("j", replicated("workers", 1)))
        child = child_job(world, item, "j-workers")
        make_pods(world, item, "workers", owner=child)
        await asyncio.sleep(lag)
        assert nodes_of(world, "j") == [""]
        world.store.create(child)
        await asyncio.sleep(1)
        assert (nodes_of(world, "j"), len(world.state.occupants)) == (["n"], 1)


def test_pods_get_their_flavors_nodes_and_tolerations_with_no_change_to_the_template():
    taint = {"key": "pool", "effect": "NoSchedule"}
    nodes = [node(name, labels={"pool": name}, spec={"taints": [taint | {"value": name}]}) for name in "ab"]
    flavors = [flavor(name, nodeLabels={"pool": name}, tolerations=[taint | {"value": name}]) for name in "ab"]
    both = queues("q", {"a": {"cpu": 2}, "b": {"cpu": 2}})

    @scenario(*nodes, *flavors, *both, job("first", "q", cpu=2))
    async def _(world):
        item = await started(world, job_set("j", replicated("workers", 2)))
        make_pods(world, item, "workers")
        await world.settle()
        assert nodes_of(world, "j") == ["b", "b"]
        assert [each.value for each in pods_of(world, "j")[0].spec.tolerations if each.key == "pool"] == ["b"]
        assert current(world, item).spec["replicatedJobs"] == item.spec["replicatedJobs"]


def test_a_ray_jobs_submitter_keeps_its_slot_and_its_cluster_is_not_queued_again():
    spec = {"shutdownAfterJobFinishes": True, "rayClusterSpec": ray_cluster_spec(2)}

    @scenario(node("n", "3500m"), flavor("f"), queues("q", {"f": {"cpu": 6, "memory": "1Gi"}}))
    async def _(world):
        item = await started(world, made("RayJob", "r", spec))
        owners = child_job(world, item, "x").metadata.owner_references
        copy = made("RayCluster", "r-cluster", ray_cluster_spec(2), uid="uid-cluster", owner_references=owners)
        cluster = world.store.create(replace(copy, spec=copy.spec | {"suspend": False}))
        for name in ("head", "gpu"):
            make_pods(world, item, name, owner=cluster)
        create(world, pod("rival-0", "500m"))
        await asyncio.sleep(3600)
        assert (nodes_of(world, "r"), nodes_of(world, "rival"), is_suspended(world, cluster)) == (
            ["n"] * 3,
            [""],
            False,
        )
        make_pods(world, item, "submitter", owner=world.store.create(child_job(world, item, "r")))
        await world.settle()
        assert (nodes_of(world, "r"), used(world), len(world.state.workloads)) == (["n"] * 4, 3.5, 1)


def test_a_job_set_gives_back_the_jobs_that_succeed_and_a_restart_gets_them_again():
    @scenario(*QUEUE)
    async def _(world):
        item = await started(world, job_set("j", replicated("workers", 2, replicas=2)))
        first = make_pods(world, item, "workers")
        await asyncio.sleep(1)
        for each in first[:2]:
            set_phase(world, world.pod(each.metadata.name), "Succeeded")
        edit(world, item, "status.replicatedJobsStatus", [{"name": "workers", "succeeded": 1}])
        await world.settle()
        assert used(world) == 2

        for each in pods_of(world, "j"):
            delete(world, each)
        edit(world, item, "status.replicatedJobsStatus", [{"name": "workers", "succeeded": 0}])
        make_pods(world, item, "workers", prefix="again")
        await asyncio.sleep(1)
        assert (nodes_of(world, "again"), used(world)) == (["n"] * 4, 4)
        assert [each.suspend for each in world.writes if isinstance(each, PatchJob)] == [False]


def test_a_ray_cluster_that_shrinks_gives_the_quota_back():
    @scenario(*QUEUE)
    async def _(world):
        item = await started(world, made("RayCluster", "r", ray_cluster_spec(4)))
        workers = make_pods(world, item, "head") and make_pods(world, item, "gpu")
        await asyncio.sleep(1)
        edit(world, item, "spec.workerGroupSpecs[groupName=gpu].replicas", 1)
        for each in workers[1:]:
            delete(world, world.pod(each.metadata.name))
        await world.settle()
        assert (used(world), len(world.state.occupants)) == (2, 2)


def test_a_job_that_shrinks_gives_the_quota_back_and_stays_small_after_an_eviction():
    @scenario(*QUEUE, job("j", "q", 4))
    async def _(world):
        world.start()
        await world.settle()
        running = job_named(world, "j")
        world.store.update(running, spec=replace(running.spec, parallelism=1))
        for each in pods_of(world, "j")[1:]:
            delete(world, each)
        await world.settle()
        assert used(world) == 1
        create(world, URGENT)
        await world.settle()
        assert (used(world), world.store.get(Job, ("default", "j")).spec.parallelism) == (1, 1)


@pytest.mark.parametrize("loses_log", [False, True])
def test_each_replica_of_a_leader_worker_set_is_a_workload_that_is_evicted_by_deleting_its_pods(loses_log):
    @scenario(*QUEUE)
    async def _(world):
        item = await started(world, leader_worker_set("l", 3, 3, startupPolicy="LeaderReady"))
        leaders = [
            make_pods(world, item, "leader", prefix=f"l{index}", labels={GROUP_INDEX: str(index)})[0]
            for index in range(3)
        ]
        await asyncio.sleep(1)
        assert ([nodes_of(world, f"l{index}") for index in range(3)], used(world)) == ([["n"], ["n"], [""]], 6)
        assert "quota" in world.pod("l2-leader-0").status.condition("PodScheduled").message
        if loses_log:
            world.lose_log()
        for index in range(2):
            make_pods(world, item, "worker", owner=leaders[index], prefix=f"l{index}", labels={GROUP_INDEX: str(index)})
        await asyncio.sleep(1)
        assert [nodes_of(world, f"l{index}") for index in range(3)] == [["n"] * 3, ["n"] * 3, [""]]

        create(world, job("high", "q", cpu=3, priority_class="high"))
        await asyncio.sleep(31)
        assert (nodes_of(world, "high"), len(nodes_of(world, "l0") + nodes_of(world, "l1"))) == (["n"], 3)
        edit(world, item, "spec.replicas", 0)
        for each in world.store.all(Pod):
            if each.metadata.name.startswith("l"):
                delete(world, each)
        await world.settle()
        assert (used(world), len(world.state.workloads)) == (3, 1)


def test_a_replica_whose_leader_is_stranded_keeps_no_quota_for_workers_that_will_never_come():
    @scenario(*QUEUE)
    async def _(world):
        item = await started(world, leader_worker_set("l", 1, 3, startupPolicy="LeaderReady"))
        (leader,) = make_pods(world, item, "leader", labels={GROUP_INDEX: "0"})
        await asyncio.sleep(1)
        assert used(world) == 3
        never_leaves(world, leader.metadata.name)
        set_ready(world, "n", "Unknown")
        delete(world, world.pod(leader.metadata.name))
        await asyncio.sleep(61)
        assert used(world) == 0


def test_a_train_job_waits_for_its_runtime_and_owns_its_job_set():
    @scenario(*QUEUE)
    async def _(world):
        item = await started(world, made("TrainJob", "t", {"runtimeRef": {"name": "torch"}}))
        assert told(world, item) == "spec.runtimeRef: ClusterTrainingRuntime torch does not exist"
        world.store.create(runtime("torch", replicated("node", 2)))
        await asyncio.sleep(1)
        owners = child_job(world, item, "x").metadata.owner_references
        between = world.store.create(job_set("t", replicated("node", 2), labels={}, owner_references=owners))
        make_pods(world, item, "node", owner=world.store.create(child_job(world, between, "t-node")))
        await world.settle()
        assert (nodes_of(world, "t"), used(world), len(world.state.occupants)) == (["n"] * 2, 2, 2)


def test_the_pods_of_a_deleted_object_stay_charged_until_they_have_left():
    @scenario(*QUEUE)
    async def _(world):
        item = await started(world, job_set("j", replicated("workers", 2)))
        make_pods(world, item, "workers")
        await asyncio.sleep(1)
        world.store.remove(current(world, item))
        for each in pods_of(world, "j"):
            delete(world, each)
        await asyncio.sleep(29)
        assert used(world) == 2
        await world.settle()
        assert (used(world), world.state.workloads) == (0, {})


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (made("RayCluster", "r", ray_cluster_spec(1) | {"enableInTreeAutoscaling": True}), "enableInTreeAutoscaling"),
        (made("RayJob", "r", {"rayClusterSpec": ray_cluster_spec(1)}), "without spec.shutdownAfterJobFinishes"),
        (made("JobSet", "j", {"replicatedJobs": [replicated("a", 1)], "managedBy": "example.com/far"}), "managedBy"),
        (job_set("j", replicated("a", 6000), replicated("b", 6000)), "a gang of more than 10,000 pods"),
        (job_set("j", replicated("a", 1), replicated("b", 1, cpu="much")), "much"),
        (job_set("j", {"name": "a", "template": {"spec": {"template": {"spec": {"containers": 1}}}}}), "containers"),
    ],
)
def test_what_is_unsupported_or_unreadable_is_refused_by_name(item, message):
    @scenario(*QUEUE)
    async def _(world):
        await started(world, item)
        assert (is_suspended(world, item), message in told(world, item)) == (True, True), told(world, item)


def test_a_resource_quota_counts_every_pod_set():
    @scenario(*QUEUE, manifest("v1", "ResourceQuota", "few", spec={"hard": {"pods": "3"}}))
    async def _(world):
        item = await started(world, job_set("j", replicated("a", 2), replicated("b", 2)))
        assert (used(world), "the 4 pods need 4 of pods" in told(world, item)) == (0, True)


def test_an_in_house_kind_needs_only_an_adapter():
    rule = {"name": "main", "template": "spec.pod", "count": [{"path": "spec.size"}]}
    written = {"apiVersion": "example.com/v1", "kind": "Sweep", "suspend": "spec.policy.paused", "podSets": [rule]}
    adapter = convert(written | {"succeeded": [{"path": "status.phase", "in": ["Done"]}]}, Adapter)

    @scenario(*QUEUE, adapters=(*Settings().adapters, adapter))
    async def _(world):
        item = await started(world, made("Sweep", "s", {"size": 3, "pod": template(2)}, adapter=adapter))
        pods = make_pods(world, item, "main", adapter=adapter)
        await asyncio.sleep(1)
        assert (current(world, item).spec["policy"], nodes_of(world, "s"), used(world)) == (
            {"paused": False},
            ["n"] * 3,
            6,
        )
        for each in pods:
            set_phase(world, world.pod(each.metadata.name), "Succeeded")
        edit(world, item, "status.phase", "Done")
        await world.settle()
        assert used(world) == 0


@pytest.mark.parametrize("group_first", [False, True])
def test_a_pod_groups_pods_start_at_its_minimum_and_the_rest_as_quota_allows(group_first):
    members = [
        pod(f"g-{index}", cpu, labels={"scheduling.x-k8s.io/pod-group": "g"}) for index, cpu in enumerate((2, 2, 1, 2))
    ]

    @scenario(*QUEUE, job("other", "q", runtime="10m"))
    async def _(world):
        world.start()
        await asyncio.sleep(1)
        if group_first:
            world.store.create(pod_group_object("g", 2))
        create(world, members[0])
        await asyncio.sleep(1)
        if not group_first:
            world.store.create(pod_group_object("g", 2))
        await asyncio.sleep(10)
        assert not any(isinstance(each, Bind) and each.pod.name == "g-0" for each in world.writes)
        create(world, *members[1:3])
        await asyncio.sleep(1)
        assert (nodes_of(world, "g"), used(world)) == (["n"] * 3, 6)
        set_phase(world, world.pod("g-2"), "Succeeded")
        create(world, members[3])
        await asyncio.sleep(1)
        assert (world.pod("g-3").spec.node_name, used(world)) == ("", 5)
        await world.settle()
        assert (world.pod("g-3").spec.node_name, used(world)) == ("n", 6)


def racks(*sizes):
    return [
        node(f"{rack}{i}", 1, labels={"rack": rack})
        for rack, size in zip("abc", sizes, strict=False)
        for i in range(size)
    ]


def slot_racks(world):
    slots = (slots for admission in world.state.admissions.values() for slots in admission.slots)
    return sorted("".join(name[0] for name in each.nodes) for each in slots)


@pytest.mark.parametrize(("sizes", "expected"), [((2, 3, 3), ["bbb", "ccc"]), ((2, 2, 9), [])])
def test_each_job_of_an_exclusive_job_set_is_planned_in_a_domain_of_its_own(sizes, expected):
    exclusive = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}

    @scenario(*racks(*sizes), *QUEUE[1:])
    async def _(world):
        await started(world, job_set("j", replicated("w", 3, replicas=2), annotations=exclusive))
        assert slot_racks(world) == expected
        keys = {each.shape.labels["jobset.sigs.k8s.io/job-key"] for each in world.state.occupants.values()}
        assert keys == {sha1(f"default/j-w-{index}".encode()).hexdigest() for index in range(len(expected))}


def test_each_replica_of_an_exclusive_leader_worker_set_is_too():
    item = leader_worker_set("l", 2, 2)
    exclusive = {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}

    @scenario(*racks(1, 4, 2), *QUEUE[1:])
    async def _(world):
        await started(world, replace(item, metadata=replace(item.metadata, annotations=exclusive)))
        by_replica = (
            {node[0] for slots in each.slots for node in slots.nodes} for each in world.state.admissions.values()
        )
        assert sorted(map(sorted, by_replica)) == [["b"], ["c"]]
