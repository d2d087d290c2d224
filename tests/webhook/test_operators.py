"""Operators' kinds, and what their operators make, on the real API server with stand-in CRDs."""

import json
import os

import msgspec
import pytest
import yaml

from moorage.events.admissions import Grant, Stamp
from tests.deploying.installation import ROOT, documented, render
from tests.live import operators
from tests.live.objects import manifest, queue
from tests.live.operators import KINDS, child, is_suspended, link, owned_by, sample
from tests.live.team import HOLD, pod_spec
from tests.rig.api import ApiError
from tests.rig.moorage import Moorage, find_defects
from tests.rig.process import wait_for
from tests.rig.webhook import MANIFESTS, NAME, NAMESPACE, install_webhook, wait_answering
from tests.simulator.operators import SWEEP
from tests.webhook.objects import PROFILE, QUEUE, STAMP, inside, profile

GATES = [{"name": "moorage.dev/admission"}]
SUSPENDABLE = [kind for kind in KINDS if kind not in ("LeaderWorkerSet", "PodGroup")]


@pytest.fixture(scope="module")
def webhook(plane, tmp_path_factory):
    plane.kubectl("apply", "-f", MANIFESTS.with_name("crds.yaml"))
    plane.api.create(operators.crd("example.com/v1", "Sweep"))
    operators.install_crds(plane)
    plane.api.create(operators.runtime("torch"))
    flavor, cluster_queue, _ = queue("elastic", 1)
    plane.api.create(flavor | {"spec": {"autoscaled": True, "nodeLabels": {"pool": "elastic"}}})
    plane.api.create(cluster_queue)
    plane.api.create(profile("boards", podSpec={"nodeSelector": {"pool": "boards"}}))
    spared = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", NAMESPACE, "free"]}
    managed = {"matchExpressions": [spared]}
    configuration = {"webhook": install_webhook(plane), "workloadKinds": SWEEP["workloadKinds"]}
    configuration |= {"manageJobsWithoutQueueName": True, "managedJobsNamespaceSelector": managed}
    with Moorage(
        plane.kubeconfig, ["webhook"], configuration=configuration, log_dir=tmp_path_factory.mktemp("l")
    ) as it:
        wait_answering(plane)
        yield it
        assert find_defects(it.log) == []


@pytest.fixture
def create(webhook, user, ns):
    return lambda item: user.create(inside(ns, item))


@pytest.fixture
def change(user, ns):
    return lambda item, body, **more: user.patch(item["kind"], item["metadata"]["name"], body, ns, **more)


@pytest.fixture
def start(plane, ns):
    def start(item):
        stamp = {"metadata": {"annotations": {STAMP: stamp_for(item)}}}
        return plane.api.patch(item["kind"], item["metadata"]["name"], stamp | suspending(item, False), ns)

    return start


@pytest.fixture
def elastic_default(create, user, ns):
    """A LocalQueue named default, with an autoscaled flavor."""
    create(manifest("moorage.dev/v1", "LocalQueue", "default", spec={"clusterQueue": "elastic"}))
    probe = manifest("v1", "Pod", "probe", spec=pod_spec())
    path = f"/api/v1/namespaces/{ns}/pods?dryRun=All"
    wait_for(lambda: user.request("POST", path, probe)["spec"].get("schedulingGates"), 30, "the webhook to see it")


def stamp_for(item):
    grant = Grant("main", 2, {"cpu": "spot"}, {"cpu": 1000})
    return msgspec.json.encode(Stamp(item["metadata"]["uid"], 1, "q", 0.0, (grant,))).decode()


def suspending(item, value):
    return {"spec": {"runPolicy": {"suspend": value}} if "runPolicy" in item["spec"] else {"suspend": value}}


def pod_specs(content):
    if isinstance(content, dict) and "containers" in content:
        return [content]
    parts = content.values() if isinstance(content, dict) else content if isinstance(content, list) else ()
    return [spec for part in parts for spec in pod_specs(part)]


def scheduling(item):
    return {(each.get("schedulerName"), each.get("schedulingGates") == GATES) for each in pod_specs(item["spec"])}


@pytest.mark.parametrize("kind", SUSPENDABLE)
def test_only_moorage_may_resume_or_stamp_it(create, change, start, kind):
    copied = sample(kind, "q")
    copied["metadata"]["annotations"] = {STAMP: "{}"}
    item = create(copied)
    assert is_suspended(item)
    assert STAMP not in item["metadata"].get("annotations", {})
    with pytest.raises(ApiError, match=f"only Moorage may resume this {kind}"):
        change(item, suspending(item, False))
    with pytest.raises(ApiError, match="only Moorage may add"):
        change(item, {"metadata": {"annotations": {STAMP: stamp_for(item)}}})
    start(item)
    with pytest.raises(ApiError, match="queue-name cannot change while it is admitted"):
        change(item, {"metadata": {"labels": {QUEUE: None}}})
    assert is_suspended(change(item, suspending(item, True)))


def test_with_no_label_it_waits_for_one_where_that_is_asked(plane, create, change, user):
    item = create(sample("JobSet", ""))
    with pytest.raises(ApiError, match="only Moorage may resume a JobSet in this namespace"):
        change(item, suspending(item, False))
    plane.api.create(manifest("v1", "Namespace", "free"))
    assert user.create(inside("free", sample("JobSet", "")))["spec"] == sample("JobSet", "")["spec"]


@pytest.mark.usefixtures("elastic_default")
def test_it_joins_the_default_queue_and_its_templates_survive_being_applied_again(create, change):
    item = create(sample("JobSet", ""))
    assert item["metadata"]["labels"] == {QUEUE: "default"}
    assert scheduling(item) == {("moorage", True)}
    assert change(item, {"spec": sample("JobSet", "")["spec"]})["spec"] == item["spec"]
    with pytest.raises(ApiError, match="cannot be removed"):
        change(item, {"metadata": {"labels": None}})


@pytest.mark.usefixtures("elastic_default")
def test_what_it_owns_is_only_left_to_moorage_whatever_was_copied_to_it(create, change, start):
    top = start(create(sample("RayJob", "default")))
    marks = {key: top["metadata"][key] for key in ("labels", "annotations")}
    cluster = create(child("ray.io/v1", "RayCluster", "c", top, sample("RayCluster", "")["spec"], **marks))
    submitter, bare = create(link("Job", "submitter", top, **marks)), create(link("Job", "bare", top))
    leader = create(link("Pod", "leader", create(link("StatefulSet", "leaders", cluster))))
    worker = create(link("Pod", "worker", create(link("StatefulSet", "workers", leader))))
    for each in (cluster, submitter, bare, leader, worker):
        assert not is_suspended(each)
        assert scheduling(each) == {("moorage", True)}
    assert [each for each in (bare, leader, worker) if QUEUE in each["metadata"].get("labels", {})] == []

    for each in (cluster, submitter, bare):
        change(each, suspending(each, True))
        change(each, suspending(each, False) | {"metadata": marks})
    for each in (cluster, submitter, worker):
        with pytest.raises(ApiError, match="only Moorage may write"):
            change(each, {"metadata": {"annotations": {STAMP: stamp_for(each)}}})


def test_a_reference_to_an_owner_that_is_not_there_spares_nothing(create):
    top = create(sample("JobSet", "q"))
    for wrong in ({"uid": "other"}, {"name": "other"}, {"name": "../work"}, {"apiVersion": "example.com/v1"}):
        made = link("Job", "", top, generateName="job-", ownerReferences=[owned_by(top)[0] | wrong])
        assert is_suspended(create(made))


@pytest.mark.usefixtures("elastic_default")
def test_a_pod_of_a_queued_pod_group_is_left_to_moorage(create):
    create(sample("PodGroup", "default"))
    pod = create(manifest("v1", "Pod", "member", {operators.POD_GROUP: "work"}, spec=pod_spec()))
    assert scheduling(pod) == {("moorage", True)}
    assert QUEUE not in pod["metadata"]["labels"]


def test_a_profile_is_applied_to_the_template_that_names_it(create):
    def naming(name):
        made = sample("PyTorchJob", "q")
        made["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["metadata"] = {"annotations": {PROFILE: name}}
        return made

    with pytest.raises(ApiError, match="misspelt"):
        create(naming("misspelt"))
    specs = pod_specs(create(naming("boards"))["spec"])
    assert [each.get("nodeSelector") for each in specs] == [None, {"pool": "boards"}]


def test_what_is_unsupported_is_refused_by_name(create):
    made = sample("RayCluster", "q")
    made["spec"]["enableInTreeAutoscaling"] = True
    with pytest.raises(ApiError, match="enableInTreeAutoscaling"):
        create(made)


def test_its_size_is_fixed_while_it_is_admitted(create, change, start):
    def workers(**fields):
        return {"spec": {"pytorchReplicaSpecs": {"Worker": fields}}}

    torch, train = create(sample("PyTorchJob", "q")), create(sample("TrainJob", "q"))
    change(torch, workers(replicas=3))
    start(torch)
    start(train)
    for item, body, why in (
        (torch, workers(replicas=4), "size of the pod set worker cannot change while it is admitted, as .* growth"),
        (torch, workers(replicas=2), "size of the pod set worker cannot change while it is admitted;"),
        (torch, workers(template={"spec": pod_spec(cpu=2)}), "requests of the pod set worker cannot change"),
        (train, {"spec": {"trainer": {"numNodes": 4}}}, "size of the pod set node cannot change"),
    ):
        with pytest.raises(ApiError, match=why):
            change(item, body)
    with pytest.raises(ApiError, match="its replicas cannot change"):
        change(torch, {"spec": {"replicas": 4}}, subresource="scale")
    change(torch, workers(template={"metadata": {}, "spec": pod_spec(cpu="1000m")}))


def test_a_leader_worker_set_may_have_more_replicas_but_not_larger_ones(create, change):
    item, larger = create(sample("LeaderWorkerSet", "q")), {"spec": {"leaderWorkerTemplate": {"size": 4}}}
    change(item, {"spec": {"replicas": 5}})
    with pytest.raises(ApiError, match="does not support growth"):
        change(item, larger)
    change(item, {"metadata": {"annotations": {HOLD: "true"}}})
    change(item, larger)


def test_an_in_house_kind_is_refused_until_it_is_registered_as_documented(plane, create, change, tmp_path):
    def accepted():
        try:
            return create(
                manifest("example.com/v1", "Sweep", "work", {QUEUE: "q"}, spec={"trial": {"spec": pod_spec()}})
            )
        except ApiError as error:
            assert "register that for sweeps" in str(error)  # noqa: PT017
            return None

    assert not accepted()
    own = yaml.safe_load(documented("yaml", "sweeps", "webhook"))
    own["resources"] = [os.path.relpath(ROOT / "k8s/overlays/single-pod", tmp_path)]
    (tmp_path / "kustomization.yaml").write_text(json.dumps(own))
    patched = [each for each in render(plane, tmp_path) if "sweeps" in json.dumps(each)]
    assert sorted(each["kind"] for each in patched).count("ClusterRole") == 3
    for each in (each for each in patched if "webhooks" in each):
        live = plane.api.get(each["kind"], NAME)["webhooks"]
        hooks = [hook | {"rules": new["rules"]} for hook, new in zip(live, each["webhooks"], strict=True)]
        assert [hook["name"][:8] for hook in hooks if "sweeps" in json.dumps(hook)] == ["operated"] * 2
        plane.api.patch(each["kind"], NAME, {"webhooks": hooks})

    item = wait_for(accepted, 30, "the registration to take effect")
    assert item["spec"]["paused"]
    assert scheduling(item) == {("moorage", False)}
    with pytest.raises(ApiError, match="only Moorage may resume this Sweep"):
        change(item, {"spec": {"paused": False}})


def test_operators_go_on_while_the_webhook_is_down_but_nothing_new_is_queued(plane, webhook, create, change, start):
    top, waiting = start(create(sample("RayJob", "q"))), create(sample("PyTorchJob", "q"))
    marks = {key: top["metadata"][key] for key in ("labels", "annotations")}
    webhook.stop()
    try:
        change(top, {"status": {"jobStatus": "RUNNING"}}, subresource="status")
        change(top, {"metadata": {"finalizers": ["ray.io/rayjob"]}, "spec": {"ttlSecondsAfterFinished": 0}})
        cluster = create(child("ray.io/v1", "RayCluster", "c", top, top["spec"]["rayClusterSpec"], **marks))
        change(cluster, suspending(cluster, True))
        change(cluster, suspending(cluster, False))
        change(top, suspending(top, True))
        for refused in (
            lambda: create(sample("JobSet", "q")),
            lambda: change(top, suspending(top, False)),
            lambda: change(waiting, suspending(waiting, False)),
            lambda: change(waiting, {"metadata": {"labels": {QUEUE: "other"}}}),
            lambda: change(cluster, {"metadata": {"annotations": {STAMP: stamp_for(cluster)}}}),
        ):
            with pytest.raises(ApiError, match="failed calling webhook"):
                refused()
    finally:
        webhook.start()
        wait_answering(plane)
