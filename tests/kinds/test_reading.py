"""What an adapter reads from an object."""

import json
import re
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from moorage.config import load_settings
from moorage.model.errors import BadInput
from moorage.rules.errors import FieldError
from moorage.rules.operators import Reading, labels_of, pod_set_of, rank_of
from moorage.rules.validation import operator_faults
from tests.kinds.support import (
    ADAPTERS,
    job_set,
    leader_worker_set,
    made,
    ray_cluster_spec,
    replicated,
    runtime,
    template,
)

TRAINER = {"metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}}
NODE = {"spec": {"containers": [{"name": "sidecar"}, {"name": "node"}]}}


def read(item, *runtimes):
    known = {each.metadata.name: each for each in runtimes}
    return Reading(ADAPTERS[type(item).__name__], item, lambda kind, name: known.get(name))


def sizes(item, *runtimes):
    return [(each.name, each.size) for each in read(item, *runtimes).pod_sets()]


def ray_job(**spec):
    return made("RayJob", "r", {"shutdownAfterJobFinishes": True, "rayClusterSpec": ray_cluster_spec(2), **spec})


def roles(**counts):
    return {name: {"replicas": count, "template": template()} for name, count in counts.items()}


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (
            job_set("j", replicated("a", 4, replicas=3), {"name": "b", "template": {"spec": {"template": template()}}}),
            [("a", 12), ("b", 1)],
        ),
        (
            made("TFJob", "t", {"tfReplicaSpecs": roles(Worker=3, Evaluator=1, PS=2, Chief=None)}),
            [("chief", 1), ("ps", 2), ("worker", 3), ("evaluator", 1)],
        ),
        (made("MPIJob", "m", {"mpiReplicaSpecs": roles(Launcher=1)}), [("launcher", 1)]),
        (made("RayCluster", "r", ray_cluster_spec(2, numOfHosts=4)), [("head", 1), ("gpu", 8)]),
        (made("RayCluster", "r", ray_cluster_spec(1, minReplicas=3)), [("head", 1), ("gpu", 3)]),
        (made("RayCluster", "r", ray_cluster_spec(9, maxReplicas=5)), [("head", 1), ("gpu", 5)]),
        (made("RayCluster", "r", ray_cluster_spec(9, suspend=True)), [("head", 1)]),
        (ray_job(), [("head", 1), ("gpu", 2), ("submitter", 1)]),
        (ray_job(submissionMode="HTTPMode"), [("head", 1), ("gpu", 2)]),
        (leader_worker_set("l", 2, 4), [("leader", 1), ("worker", 3)]),
        (
            made("LeaderWorkerSet", "l", {"leaderWorkerTemplate": {"size": 4, "workerTemplate": template()}}),
            [("main", 4)],
        ),
    ],
)
def test_pod_sets_are_named_and_counted_as_kueue_does(item, expected):
    assert sizes(item) == expected


def test_a_sidecar_submitter_is_added_to_the_head():
    head, _ = read(ray_job(submissionMode="SidecarMode")).pod_sets()
    assert [each["resources"]["requests"]["cpu"] for each in head.template["spec"]["containers"]] == [1, "500m"]


@pytest.mark.parametrize(
    "item",
    [
        job_set("j", replicated("a", 4, replicas=3), replicated("b", 1)),
        made("MPIJob", "m", {"runLauncherAsWorker": True, "mpiReplicaSpecs": roles(Launcher=1, Worker=3)}),
        made("RayCluster", "r", ray_cluster_spec(2, numOfHosts=4)),
        ray_job(),
        leader_worker_set("l", 2, 4),
    ],
)
def test_a_pods_labels_give_back_its_pod_set_and_its_rank(item):
    pod_sets = read(item).pod_sets()
    for each in pod_sets:
        for rank in range(each.size):
            labels = labels_of(each, rank)
            assert (pod_set_of(pod_sets, labels).name, rank_of(each, labels)) == (each.name, rank)


def test_ranks_count_through_each_job_in_turn_and_a_bad_index_is_no_rank():
    [pod_set] = read(job_set("j", replicated("a", 4, replicas=3))).pod_sets()
    labels = {"jobset.sigs.k8s.io/job-index": "2", "batch.kubernetes.io/job-completion-index": "1"}
    changed = (labels | {"jobset.sigs.k8s.io/job-index": index} for index in ("2", "3", "-1", "x", "²"))
    assert [rank_of(pod_set, each) for each in changed] == [9, -1, -1, -1, -1]


def train_job(**spec):
    return made("TrainJob", "t", {"runtimeRef": {"name": "torch"}, **spec})


def test_a_train_job_takes_its_runtimes_jobs_with_its_own_nodes_resources_and_patches():
    jobs = (
        {"name": "init", "template": {"spec": {"template": NODE}}},
        {"name": "node", "template": TRAINER | {"spec": {"template": NODE}}},
    )
    torch, resources = runtime("torch", *jobs, numNodes=2), {"requests": {"cpu": "4"}}
    assert sizes(train_job(), torch) == [("init", 1), ("node", 2)]
    patched = {"name": "node", "template": {"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}}}
    patches = [{"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [patched]}}}}]
    item = train_job(trainer={"numNodes": 8, "resourcesPerNode": resources}, runtimePatches=patches)
    init, node = read(item, torch).pod_sets()
    assert (init.template, node.size, node.is_written) == (NODE, 8, False)
    containers = [{"name": "sidecar"}, {"name": "node", "resources": resources}]
    assert node.template["spec"] == {"containers": containers, "nodeSelector": {"a": "b"}}


def patched_template(own, patch, name="node"):
    """The pod template of a TrainJob whose runtime has the pod spec `own`."""
    job, changes = (
        {"name": called, "template": {"spec": {"template": {"spec": spec}}}}
        for called, spec in (("node", own), (name, patch))
    )
    item = train_job(runtimePatches=[{"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [changes]}}}}])
    return read(item, runtime("torch", job)).pod_sets()[0].template


def test_a_train_jobs_patch_passes_over_what_has_the_wrong_type():
    own, patch = {"containers": ["node", {"name": ["node"]}]}, {"containers": [{"name": "new"}]}
    assert patched_template(own, patch)["spec"]["containers"] == [{"name": "new"}, "node", {"name": ["node"]}]
    assert patched_template(own, patch, name=["node"]) == {"spec": own}


def test_a_long_list_in_a_train_jobs_patch_is_merged_quickly():
    def spec(env):
        return {"containers": [{"name": "node", "env": env}]}

    own = [{"name": f"V{index}"} for index in range(16_000)]
    changes = [each | {"value": "new"} for each in own[:8000]] + [each | {"$patch": "delete"} for each in own[12_000:]]
    began = time.process_time()
    assert patched_template(spec(own), spec(changes)) == {"spec": spec(changes[:8000] + own[8000:12_000])}
    assert time.process_time() - began < 2


def test_a_minimum_size_is_refused_as_unsupported_and_not_compared_with_a_size():
    item, key = job_set("j", replicated("a", 4)), "moorage.dev/job-min-parallelism"
    metadata = replace(item.metadata, labels={"moorage.dev/queue-name": "q"}, annotations={key: "2"})
    faults = operator_faults(ADAPTERS["JobSet"], replace(item, metadata=metadata), kueue=True, offline=True)
    assert list(map(str, faults)) == [f"Moorage does not support the annotation {key} on a JobSet"]


@pytest.mark.parametrize(("launcher_trains", "workers"), [(False, 4), (True, 3)])
def test_an_mpi_runtime_has_one_launcher_which_may_be_one_of_the_nodes(launcher_trains, workers):
    jobs = (
        {"name": "launcher", "template": TRAINER | {"spec": {"template": NODE}}},
        {"name": "node", "template": {"spec": {"template": NODE}}},
    )
    mpi = runtime("torch", *jobs, mpi={"runLauncherAsNode": launcher_trains})
    assert sizes(train_job(trainer={"numNodes": 4}), mpi) == [("launcher", 1), ("node", workers)]


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (train_job(), "spec.runtimeRef: ClusterTrainingRuntime torch does not exist"),
        (job_set("j"), "spec.replicatedJobs: is required"),
        (job_set("j", replicated("a", -1)), "parallelism: expected a whole number that is not negative"),
        (job_set("j", replicated("a", "2")), "parallelism: expected a whole number"),
        (job_set("j", replicated("a", 1), replicated("A", 1)), "two pod sets named a"),
        (job_set("j", *(replicated(f"a{i}", 1) for i in range(33))), "more pod sets than the limit of 32"),
        (job_set("j", {"name": "a"}), "template: is required"),
        (job_set("j", {"template": {}}), "name: expected a name"),
        (made("JobSet", "j", {"replicatedJobs": "a"}), "expected a list or a mapping"),
    ],
)
def test_what_cannot_be_read_is_named(item, message):
    with pytest.raises(FieldError) as error:
        read(item).pod_sets()
    assert message in str(error.value)


def test_the_manuals_adapter_loads_and_reads_an_object(tmp_path):
    [config] = re.findall(r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs" / "kinds.md").read_text(), re.S)
    (tmp_path / "config.yaml").write_text(config)
    *built_in, adapter = load_settings([str(tmp_path / "config.yaml")], live=False).adapters
    stages = [{"name": "a", "trials": 3, "template": template()}, {"name": "b", "after": "a", "template": template()}]
    pod_sets = Reading(
        adapter, made("Sweep", "s", {"coordinator": template(), "stages": stages}, adapter=adapter)
    ).pod_sets()
    assert [(each.name, each.size, each.late) for each in pod_sets] == [
        ("coordinator", 1, False),
        ("a", 3, False),
        ("b", 1, True),
    ]
    assert built_in == list(ADAPTERS.values())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": "Service"}, "another kind that is named Service"),
        ({"kind": "PodGroup"}, "one of Moorage's own kinds"),
        ({"suspend": "spec..paused"}, "suspend"),
        ({"suspend": "status.paused"}, "must begin with spec"),
        ({"podsets": []}, "podSets"),
        ({"podSets": [{"template": "spec.pod"}]}, "give a name or a nameFrom"),
        ({"failed": [{"in": ["Failed"]}]}, "give either a path or a condition"),
    ],
)
def test_a_bad_adapter_is_refused_with_its_cause(tmp_path, changes, message):
    adapter = {"apiVersion": "example.com/v1", "kind": "Sweep", "podSets": [{"name": "main", "template": "spec.pod"}]}
    config = {"apiVersion": "moorage.dev/v1", "kind": "Configuration", "workloadKinds": [adapter | changes]}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    with pytest.raises(BadInput, match=message):
        load_settings([str(tmp_path / "config.yaml")], live=False)
