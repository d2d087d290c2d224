"""Operators' objects in `simulate`, run by the simulated operator."""

import json
import re

import pytest

from moorage.model.errors import BadInput
from moorage.model.profiles import PROFILE
from tests.devices.limits import TOO_MANY_CLAIMS
from tests.query.support import moorage
from tests.simulator.operators import (
    QUEUE,
    SWEEP,
    job_set,
    kubeflow,
    leader_worker_set,
    pod_group_object,
    ray_cluster,
    ray_job,
    replicated,
    sweep,
    train_job,
    training_runtime,
)
from tests.simulator.support import (
    by_name,
    controller,
    dies,
    flavor,
    job,
    manifest,
    node,
    pod,
    pod_group,
    priority_class,
    queues,
    resource_quota,
    simulate,
)
from tests.whatif.support import HOUR, timed

CLUSTER = [
    node("n", 16),
    flavor("f"),
    *queues("q", {"f": {"cpu": 8, "memory": "1Gi"}}, preemption={"withinClusterQueue": "LowerPriority"}),
    priority_class("high", 10),
]
URGENT = job("urgent", "q", cpu=8, priority_class="high", submit="30m", runtime="10m")
SLICES = {"moorage.dev/podset-slice-required-topology": "rack", "moorage.dev/podset-slice-size": "4"}
KINDS = {
    "JobSet": (job_set("w", replicated("a", 2, jobs=2), replicated("b")), {"a": 4, "b": 1}),
    "PyTorchJob": (kubeflow("PyTorchJob", "w", replicas={"Worker": 2, "Master": 1}), {"master": 1, "worker": 2}),
    "TFJob": (kubeflow("TFJob", "w", replicas={"PS": 1, "Worker": 2}), {"ps": 1, "worker": 2}),
    "MPIJob": (kubeflow("MPIJob", "w", replicas={"Launcher": 1, "Worker": 3}), {"launcher": 1, "worker": 3}),
    "RayJob": (ray_job("w", 2), {"head": 1, "gpu": 2, "submitter": 1}),
    "TrainJob": ([train_job("w", "torch", 3), training_runtime("torch")], {"node": 3}),
    "Sweep": (sweep("w", 3), {"trials": 3}),
}


def workloads(*objects, **options):
    return by_name(simulate(*CLUSTER, *objects, **options)["workloads"])


def states(result):
    return [(each["name"], each["state"]) for each in result["pods"]]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_starts_is_preempted_starts_again_and_finishes(kind):
    work, sizes = KINDS[kind]

    found = workloads(work, URGENT, default_runtime="1h", config=SWEEP)

    assert list(found) == ["w", "urgent"]
    assert {each["name"]: each["count"] for each in found["w"]["podSets"]} == sizes
    assert (found["w"]["kind"], found["w"]["evictions"], found["urgent"]["admittedAt"]) == (kind, 1, 1830)
    assert (found["w"]["admittedAt"], found["w"]["finishedAt"]) == (2430, 2430 + HOUR)


def test_every_kind_of_workload_has_its_pod_sets_and_times_while_it_waits():
    work = job("j", "q", 3, 4, submit="1m"), pod("p", 9, queue="q"), pod_group("g", "q", 2, 5), ray_job("r", 9)

    found = workloads(*work)

    told = {
        name: (each["kind"], [(x["count"], x["requests"]["cpu"]) for x in each["podSets"]])
        for name, each in found.items()
    }
    assert told == {
        "j": ("Job", [(3, 4)]),
        "p": ("Pod", [(1, 9)]),
        "g": ("PodGroup", [(2, 5)]),
        "r": ("RayJob", [(1, 1), (9, 1), (1, 0.5)]),
    }
    assert {(each["state"], each["finishedAt"]) for each in found.values()} == {("Pending", None)}
    assert (found["j"]["submittedAt"], found["p"]["submittedAt"]) == (60, 0)


def test_a_replicated_job_waits_for_what_it_depends_on_and_each_job_gives_its_quota_back():
    stages = replicated("fetch", 2, 2, runtime="10m"), replicated("train", 2, 2, after={"fetch": "Complete"})

    found = workloads(job_set("w", *stages, runtime="1h"), job("next", "q", cpu=4))

    assert (found["w"]["finishedAt"], found["next"]["admittedAt"]) == (HOUR + 600, 600)


def test_a_jobset_does_not_repeat_what_had_succeeded_and_other_kinds_do():
    def pods_made(work):
        return len(simulate(*CLUSTER, work, URGENT)["pods"]) - 1

    times = timed(runtimes="10m,1h")
    assert pods_made(job_set("w", replicated("a", jobs=2), meta=times)) == 3
    assert pods_made(kubeflow("JAXJob", "w", replicas={"Worker": 2}, meta=times)) == 4


def test_completions_beyond_parallelism_run_in_turn():
    result = simulate(*CLUSTER, job_set("w", replicated("a", 2, completions=5), runtime="10m"))

    assert (len(result["pods"]), result["workloads"][0]["finishedAt"]) == (5, 1800)


@pytest.mark.parametrize(("operator", "end"), [("All", 1200), ("Any", 600)])
def test_a_success_policy_says_which_jobs_end_a_jobset(operator, end):
    policy = {"successPolicy": {"operator": operator, "targetReplicatedJobs": ["drivers"]}}
    work = job_set(
        "w", replicated("drivers", jobs=2), replicated("servers"), spec=policy, meta=timed(runtimes="10m,20m")
    )

    result = simulate(*CLUSTER, work)

    assert (result["workloads"][0]["finishedAt"], states(result)[-1]) == (end, ("w-servers-0-0", "Deleted"))


def test_a_runtime_on_a_jobs_template_counts_for_its_pods():
    workers = replicated("a")
    workers["template"]["metadata"] = timed(runtime="5m")

    assert workloads(job_set("w", workers, runtime="1h"))["w"]["finishedAt"] == 300


def test_servers_never_finish_and_each_replica_is_a_workload(capsys):
    found = workloads(leader_worker_set("s", 3, 3), ray_cluster("r", 1, runtime="1m"), default_runtime="1m")

    assert [(name, each["state"]) for name, each in found.items()] == [
        ("s-0", "Admitted"),
        ("s-1", "Admitted"),
        ("s-2", "Pending"),
        ("r", "Admitted"),
    ]
    assert "insufficient" in found["s-2"]["message"]
    assert "a RayCluster never finishes" in capsys.readouterr().err


@pytest.mark.parametrize("policy", ["LeaderCreated", "LeaderReady"])
def test_a_replica_is_preempted_and_comes_back(policy):
    result = simulate(*CLUSTER, leader_worker_set("s", 1, 3, spec={"startupPolicy": policy}), URGENT)

    replica = result["workloads"][0]
    assert (replica["state"], replica["evictions"], replica["admittedAt"]) == ("Admitted", 1, 2430)
    assert result["summary"]["pods"] == {"Pending": 0, "Running": 3, "Succeeded": 1, "Preempted": 3}


def test_later_versions_scale_and_deletion_ends():
    versions = [
        leader_worker_set("s", 2, 2),
        leader_worker_set("s", 1, 2, meta=timed(update="1h")),
        ray_cluster("r", 3),
        ray_cluster("r", 1, meta=timed(update="2h", delete="3h")),
    ]

    found = workloads(*versions, job("a", "q", cpu=2), job("b", "q", cpu=2), job("c", "q", cpu=2))

    assert [found[name]["finishedAt"] for name in ("s-0", "s-1", "r")] == [None, HOUR, 3 * HOUR]
    assert [found[name]["admittedAt"] for name in "abc"] == [HOUR + 30, 2 * HOUR + 30, 3 * HOUR + 30]


def test_a_pod_that_is_lost_with_its_node_is_replaced():
    work = job_set("w", replicated("a", 2), runtime="2h")

    result = simulate(*CLUSTER, dies("n", "1h", cpu=16), node("spare", submit="1m"), work)

    assert [each["node"] for each in result["pods"]] == ["n", "n", "spare", "spare"]
    assert (result["workloads"][0]["evictions"], result["workloads"][0]["finishedAt"]) == (0, 3 * HOUR + 300)


def test_a_default_queue_catches_the_object_and_none_of_its_pods():
    default = manifest("moorage.dev/v1", "LocalQueue", "default", spec={"clusterQueue": "q"})

    found = workloads(default, kubeflow("JAXJob", "w", replicas={"Worker": 2}, queue=None))

    assert [(each["kind"], each["count"]) for each in found.values()] == [("JAXJob", 2)]


def test_an_object_in_no_queue_runs_at_once_as_far_as_a_resource_quota_allows():
    result = simulate(*CLUSTER, resource_quota({"pods": 2}), job_set("w", replicated("a", 3), queue=None))

    assert (result["workloads"], result["summary"]["pods"]["Running"]) == ([], 2)
    assert [(each["kind"], each["count"]) for each in result["podsNotMade"]] == [("JobSet", 1)]


def test_a_train_job_waits_for_its_runtime(capsys):
    assert workloads(train_job("w", "torch", 2), training_runtime("torch", submit="5m"))["w"]["admittedAt"] == 300
    assert "ClusterTrainingRuntime torch does not exist" in workloads(train_job("w", "torch", 2))["w"]["message"]
    assert "it can make no pods" in capsys.readouterr().err


def test_an_object_in_no_queue_that_has_no_templates_is_only_warned_of(capsys):
    assert workloads(ray_job("w", 1, queue=None, spec={"rayClusterSpec": None, "clusterSelector": {"a": "b"}})) == {}
    assert "RayJob default/w: it can make no pods" in capsys.readouterr().err


def test_the_guides_example_runs_as_the_guide_says(pytestconfig):
    guide = (pytestconfig.rootpath / "docs/gpu-cluster.md").read_text()
    shown = re.findall(r"```console\n\$ moorage ([^\n]*)\n(.*?)```", guide, re.DOTALL)
    assert shown

    for command, expected in shown:
        arguments = (pytestconfig.rootpath / each if each.endswith(".yaml") else each for each in command.split())
        printed = moorage(*arguments).stdout.splitlines()
        assert [line for line in expected.splitlines() if line not in printed] == []


def test_a_pod_groups_pods_queue_together():
    members = pod("m", 3, labels={"scheduling.x-k8s.io/pod-group": "g"}, copies=2, runtime="1h")

    [found] = workloads(pod_group_object("g", 2), members).values()

    assert (found["kind"], found["name"], found["count"], found["finishedAt"]) == ("PodGroup", "g", 2, HOUR)


def dumped(item, owner=None, **fields):
    metadata = item["metadata"] | {"uid": f"{item['kind']}-{item['metadata']['name']}"}
    if owner:
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
        metadata["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
    return item | {"metadata": metadata} | fields


def stamp(uid, counts, **fields):
    grants = [
        {"role": name, "count": n, "flavors": {"cpu": "f"}, "charge": {"cpu": 1000}} for name, n in counts.items()
    ]
    text = json.dumps({"uid": uid, "attempt": 0, "clusterQueue": "q", "at": 1704067200.0, "grants": grants, **fields})
    return {"moorage.dev/admission": text}


def job_set_dump():
    """Of its two Jobs, the first has succeeded and has lost its pods."""
    meta = {"annotations": stamp("JobSet-w", {"a": 2})}
    status = {"replicatedJobsStatus": [{"name": "a", "succeeded": 1}]}
    top = dumped(job_set("w", replicated("a", 2, jobs=2), runtime="1h", meta=meta), status=status)
    child = dumped(controller("Job", "w-a-1", {"parallelism": 2, "completions": 2}), top)
    labels = {
        f"jobset.sigs.k8s.io/{key}": value
        for key, value in {"jobset-name": "w", "replicatedjob-name": "a", "job-index": "1"}.items()
    }
    return top, [child], [dumped(pod(f"w-a-1-{letter}", on="n", labels=labels), child) for letter in "xy"]


def ray_job_dump():
    top = dumped(
        ray_job("w", 1, runtime="1h", meta={"annotations": stamp("RayJob-w", {"head": 1, "gpu": 1, "submitter": 1})})
    )
    cluster = dumped(ray_cluster("w-abcde", 1, meta={"annotations": top["metadata"]["annotations"]}), top)
    submitter = dumped(controller("Job", "w", labels={QUEUE: "q"}), top)
    pods = [
        dumped(pod(f"w-{group}", on="n", labels={"ray.io/group": group}), cluster) for group in ("headgroup", "gpu")
    ]
    return top, [cluster, submitter], [*pods, dumped(pod("w-x", "500m", on="n"), submitter)]


def leader_worker_set_dump():
    def member(name, index, role, owner):
        own = {"name": "w", "group-index": "0", "worker-index": str(index)}
        labels = {f"leaderworkerset.sigs.k8s.io/{key}": value for key, value in own.items()}
        fields = {"workload": "LeaderWorkerSet-w/0", "localQueue": "q", "role": role}
        meta = {"annotations": stamp(f"Pod-{name}", {"leader": 1, "worker": 1}, **fields)}
        return dumped(pod(name, on="n", labels=labels, meta=meta), owner)

    top = dumped(leader_worker_set("w", 1, 2), status={"replicas": 1})
    leaders = dumped(controller("StatefulSet", "w"), top)
    leader = member("w-0", 0, "leader", leaders)
    workers = dumped(controller("StatefulSet", "w-0"), leader)
    return top, [leaders, workers], [leader, member("w-0-1", 1, "worker", workers)]


@pytest.mark.parametrize("whole", [True, False], ids=["whole", "with nothing between"])
@pytest.mark.parametrize(("dump", "end"), [(job_set_dump, HOUR), (ray_job_dump, HOUR), (leader_worker_set_dump, None)])
def test_a_dump_goes_on_as_it_was_with_nothing_made_twice(dump, end, whole):
    top, between, pods = dump()

    result = simulate(*CLUSTER, pods, between if whole else [], top)

    assert [each["name"] for each in result["pods"]] == [each["metadata"]["name"] for each in pods]
    assert [
        (each["kind"], each["evictions"], each["admittedAt"], each["finishedAt"]) for each in result["workloads"]
    ] == [(top["kind"], 0, 0, end)]


def test_the_queued_jobs_of_a_dumped_object_in_no_queue_stay_workloads():
    top = dumped(job_set("w", replicated("a"), queue=None))

    result = simulate(*CLUSTER, top, dumped(job("w-a-0", "q", spec={"suspend": True}), top))

    assert ([each["kind"] for each in result["workloads"]], len(result["pods"])) == (["Job"], 1)


@pytest.mark.parametrize(
    ("item", "problem"),
    [
        (
            job_set("w", replicated("a", cpu="lots")),
            r"JobSet default/w: spec.replicatedJobs\[0\].template.spec.template.spec.containers.*cpu",
        ),
        (job_set("w", replicated("a", jobs=-1)), r"spec.replicatedJobs\[0\].replicas: expected a whole number"),
        (job_set("w"), "spec.replicatedJobs: is required"),
        (job_set("w", replicated("a", after={"b": "Ready"})), "dependsOn: expected the name of an earlier pod set"),
        (job_set("w", replicated("a", 2000, jobs=2000), queue=None), "4,000,000 pods are above the limit"),
        (job_set("w", replicated("a"), labels={"moorage.dev/queue-nme": "q"}), "did you mean moorage.dev/queue-name"),
        (job_set("w", replicated("a", annotations={"moorage.dev/simulate-submit": "1h"})), "belongs on the object"),
        (
            job_set("w", replicated("a", resourceClaims=TOO_MANY_CLAIMS)),
            "does not support a pod with more than 32 resource claims",
        ),
        (job_set("w", replicated("a")) | {"kind": "Jobset"}, "did you mean JobSet"),
        (ray_job("w", 1) | {"apiVersion": "ray.io/v1alpha1"}, "a RayJob of ray.io/v1, and not of ray.io/v1alpha1"),
        (ray_job("w", 1, spec={"shutdownAfterJobFinishes": False}), "without spec.shutdownAfterJobFinishes"),
        (ray_job("w", 1, spec={"rayClusterSpec": None, "clusterSelector": {"a": "b"}}), "on an existing cluster"),
        (job_set("w", replicated("a", 2, annotations=SLICES)), "slices of 4 pods, but the pod set has only 2"),
        (ray_cluster("w", 1) | {"kind": "RayService"}, "on a RayService"),
        (leader_worker_set("w", "two", 2), "spec.replicas: expected a whole number"),
        (sweep("w", 1), "on a Sweep"),
        (pod_group_object("g", "many"), "spec.minMember: expected a whole number"),
        ([train_job("w", "torch", 2, cpu="lots"), training_runtime("torch")], "TrainJob default/w: .*cpu"),
    ],
)
def test_a_fault_is_named(item, problem):
    with pytest.raises(BadInput, match=problem):
        simulate(*CLUSTER, item)


def test_a_pod_that_only_a_vacant_slot_kept_out_preempts_the_late_pod_that_takes_it():
    stages = replicated("fetch", cpu=1, runtime="1h"), replicated("train", cpu=4, after={"fetch": "Complete"})
    nodes = node("small", 1, labels={"role": "fetch"}), node("large", 4)
    stages[0]["template"]["spec"]["template"]["spec"]["nodeSelector"] = {"role": "fetch"}

    result = simulate(*nodes, *CLUSTER[1:], job_set("w", *stages), pod("p", 4, priority=10, submit="1m"))

    assert by_name(result["pods"])["p"]["node"] == "large"


def test_a_placement_profile_counts_in_a_pod_set_from_the_start():
    larger = manifest("moorage.dev/v1", "PlacementProfile", "large", spec={"resources": {"requests": {"cpu": 3}}})
    work = job_set("w", replicated("a", 2, cpu=None, annotations={PROFILE: "large"}), runtime="1h")

    found = workloads(larger, work)["w"]

    assert (found["podSets"][0]["requests"], found["evictions"], found["finishedAt"]) == ({"cpu": 3}, 0, HOUR)
