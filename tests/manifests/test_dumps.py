"""What a cluster holds can be loaded, and what runs in it takes its room."""

import json

import pytest
from typer.testing import CliRunner

from moorage.cli.main import app
from moorage.manifests.running_pods import stand_in
from moorage.model.errors import BadInput
from moorage.model.requests import pod_requests
from tests.devices.limits import TOO_MANY_CLAIMS
from tests.simulator.support import GPU, by_name, controller, flavor, job, manifest, node, pod, queues, simulate, write

K = "kueue.x-k8s.io"
CLUSTER = [node("n", 8), flavor("f"), *queues("q", {"f": {"cpu": 8}})]
STATEFUL = {
    f"{K}/pod-suspending-parent": "statefulset",
    f"{K}/pod-group-name": "statefulset-db-1",
    f"{K}/prebuilt-workload-name": "statefulset-db-1",
    f"{K}/pod-group-total-count": "2",
    f"{K}/pod-group-fast-admission": "true",
    f"{K}/pod-group-serving": "true",
    f"{K}/role-hash": "main",
}


def kueues(name, annotations, cpu=4, **options):
    labels = {f"{K}/queue-name": "q", f"{K}/managed": "true", "app": "db"}
    return pod(name, cpu, labels=labels, meta={"uid": f"uid-{name}", "annotations": annotations}, **options)


def states(result):
    return {name: each["state"] for name, each in by_name(result["workloads"]).items()}


def run(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def test_a_stateful_sets_running_pods_are_charged_to_their_queue():
    running = [kueues(f"db-{index}", STATEFUL, on="n") for index in range(2)]
    result = simulate(CLUSTER, node("spare", 8), running, job("j", "q"))
    assert states(result) == {"db-0": "Admitted", "db-1": "Admitted", "j": "Pending"}


def test_a_stateful_set_that_kueue_has_gated_starts_pod_by_pod():
    gates = {"schedulingGates": [{"name": f"{K}/admission"}, {"name": f"{K}/topology"}]}
    owner = controller("StatefulSet", "db", {"replicas": 2}, labels={f"{K}/queue-name": "q"})
    owner["spec"]["template"]["metadata"]["annotations"] = {f"{K}/pod-suspending-parent": "statefulset"}
    result = simulate(CLUSTER, owner, kueues("db-0", STATEFUL, spec=gates))
    assert states(result) == {"db-0": "Admitted", "db-1": "Admitted"}


def test_a_leader_worker_sets_pods_stay_a_group():
    marks = STATEFUL | {f"{K}/pod-suspending-parent": "leaderworkerset.x-k8s.io/leaderworkerset"}
    assert states(simulate(CLUSTER, [kueues(name, marks, 5) for name in "ab"])) == {"statefulset-db-1": "Pending"}


@pytest.mark.parametrize("name", ["prebuilt-workload-name", "pod-group-serving", "admission-gated-by"])
def test_a_feature_that_a_person_asked_for_is_still_refused(refusal, name):
    assert f"does not support the annotation {K}/{name}" in refusal(kueues("a", {f"{K}/{name}": "true"}))


def test_kueues_own_objects_are_passed_over(read):
    marked = {"labels": {f"{K}/queue-name": "q"}, "spec": {"podSets": [{"template": kueues("a", STATEFUL)}]}}
    kinds = ("Workload", "ProvisioningRequestConfig", "MultiKueueCluster", "MultiKueueConfig")
    loaded = read(*(manifest(f"{K}/v1beta2", kind, "x", **marked) for kind in kinds))
    assert (loaded.objects, loaded.skipped) == ([], [])


def test_a_queue_with_a_newer_feature_can_be_skipped(read):
    queue = manifest(f"{K}/v1beta2", "ClusterQueue", "x", spec={"concurrentAdmissionPolicy": {"migration": {}}})
    [warning] = read(queue, skip_unsupported=True).skipped
    assert "does not support spec.concurrentAdmissionPolicy" in warning


@pytest.mark.parametrize(
    "configuration",
    [
        {"apiVersion": f"config.{K}/v1beta1", "kind": "Configuration"},
        {"apiVersion": f"config.{K}/v1beta2", "kind": "Configuration", "fairSharing": {}},
        manifest("v1", "ConfigMap", "x", data={"a.yaml": f"apiVersion: config.{K}/v1beta2\nkind: Configuration\n"}),
    ],
)
def test_kueues_configuration_is_warned_of(read, configuration):
    [warning] = read(configuration).skipped
    assert "Kueue's Configuration is not applied" in warning


UNSUPPORTED = {
    "too many resource claims": pod("odd", 8, on="n", queue="q", spec={"resourceClaims": TOO_MANY_CLAIMS}),
    "a gate": kueues("odd", {f"{K}/admission-gated-by": "a"}, 8, on="n"),
    "half a group's marks": kueues("odd", {f"{K}/pod-group-name": "g"}, 8, on="n"),
    "a queue that cannot exist": pod("odd", 8, on="n", queue="Team_A", meta={"uid": "1"}),
    "a misspelt key": pod("odd", 8, on="n", queue="q", labels={"moorage.dev/priorityclass": "a"}, meta={"uid": "1"}),
}


@pytest.mark.parametrize("case", UNSUPPORTED)
def test_a_running_pod_that_is_skipped_takes_its_room_in_every_command(tmp_path, case):
    path = write(tmp_path / "a.json", CLUSTER, UNSUPPORTED[case], pod("new"))
    with pytest.raises(BadInput, match="--skip-unsupported"):
        run("simulate", path)

    def new_pod(*arguments):
        return by_name(json.loads(run("simulate", "-o", "json", *arguments).stdout)["pods"])["new"]

    assert "Insufficient cpu" in new_pod(path, "--skip-unsupported")["message"]
    assert "Insufficient cpu" in run("explain", "new", "-f", path, "--skip-unsupported").stdout

    converted = run("convert", path, "--skip-unsupported")
    assert "it still takes its room on node n" in converted.stderr
    (tmp_path / "b.yaml").write_text(converted.stdout)
    assert "Insufficient cpu" in new_pod(str(tmp_path / "b.yaml"))["message"]

    before, change = write(tmp_path / "c.json", CLUSTER, pod("new")), write(tmp_path / "d.json", UNSUPPORTED[case])
    assert "1 pending" in run("simulate", before, "--versus", change, "--skip-unsupported").stdout


def test_a_skipped_pod_keeps_its_quota_too(tmp_path):
    path = write(tmp_path / "a.json", CLUSTER, node("spare", 8), UNSUPPORTED["a gate"], job("j", "q"))
    assert "quota" in run("explain", "job/j", "-f", path, "--skip-unsupported").stdout
    (tmp_path / "b.yaml").write_text(run("convert", path, "--skip-unsupported").stdout)
    result = json.loads(run("simulate", "-o", "json", str(tmp_path / "b.yaml")).stdout)
    assert states(result) == {"odd": "Admitted", "j": "Pending"}


@pytest.mark.parametrize("fields", [{}, {"on": "n", "status": {"phase": "Succeeded"}}])
def test_a_skipped_pod_that_does_not_run_is_left_out(objects, fields):
    assert objects(pod("odd", spec={"resourceClaims": TOO_MANY_CLAIMS}, **fields), skip_unsupported=True) == []


def operators(spec):
    return manifest("ray.io/v1", "RayService", "train", spec=spec)


IN_A_QUEUE = {"labels": {"moorage.dev/queue-name": "q"}}


@pytest.mark.parametrize(
    "spec", [{"groups": [{"template": {"metadata": IN_A_QUEUE, "spec": pod("a")["spec"]}}]}, {"driver": IN_A_QUEUE}]
)
def test_an_operators_missing_pods_are_warned_of(tmp_path, spec):
    done = run("simulate", write(tmp_path / "a.json", CLUSTER, operators(spec)))
    assert "RayService train: its operator is not simulated" in done.stderr


def test_an_operator_that_has_made_its_pods_or_only_selects_some_is_not_warned_of(read):
    meta = {"ownerReferences": [{"apiVersion": "ray.io/v1", "kind": "RayService", "name": "train"}]}
    for made in (pod("a", meta=meta), manifest("ray.io/v1", "RayCluster", "c", meta=meta)):
        assert read(operators({"driver": IN_A_QUEUE}), made).skipped == []
    assert read(operators({"podSelector": {"matchLabels": IN_A_QUEUE["labels"]}})).skipped == []


def test_a_stand_in_whose_containers_are_refused_keeps_their_total(objects):
    running = pod("odd", 2, "1Gi", gpus=1, on="n")
    running["spec"]["containers"].append(
        {"name": "b", "resources": {"limits": {"cpu": 3}}, "ports": [{"hostPort": -1}]}
    )
    [smaller] = objects(stand_in(running))
    assert (smaller.spec.node_name, pod_requests(smaller)) == ("n", {"cpu": 5000, "memory": 2**30, GPU: 1})
