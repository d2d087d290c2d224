"""Installing, upgrading and uninstalling on a real API server, with Helm and from the released overlays."""

import json
import shutil
from functools import cache
from pathlib import Path

import pytest
import yaml

from tests.deploying.helm import CHART, MODES, helm, objects, template
from tests.deploying.installation import Installation
from tests.live.objects import manifest
from tests.live.team import Team
from tests.rig.api import ApiError
from tests.rig.install import OLDEST_HELM
from tests.rig.process import ProcessError, free_port, wait_for
from tests.rig.webhook import NAME, NAMESPACE, wait_answering

# k8s/ as it was in the last release.
RELEASED = Path(__file__).with_name("released-k8s.tar.gz")
CRD = "apiextensions.k8s.io/v1/CustomResourceDefinition"
QUEUED_JOB = {
    "metadata": {"name": "after", "labels": {"moorage.dev/queue-name": "lab"}},
    "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]}}},
}


@cache
def every_kind():
    return ",".join({kind for kind, _ in objects(template({"mode": "bundled-kafka"}))})


class Release(Installation):
    def __init__(self, plane, folder):
        super().__init__(plane, folder)
        # The API server calls the Service's cluster IP at the Service's port, and only root may listen on 443.
        self.chart, self.port = shutil.copytree(CHART, folder / "chart"), free_port()
        webhook = self.chart / "templates/webhook.yaml"
        webhook.write_text(webhook.read_text().replace("port: 443", f"port: {self.port}"))

    def helm(self, *arguments, namespace=NAMESPACE, **options):
        where = [f"--namespace={namespace}"] if namespace else []
        return helm(*arguments, *where, kubeconfig=self.plane.kubeconfig, **options)

    def start_single_pod(self):
        self.listen_for_reviews(self.get("Service", NAME)["spec"]["clusterIP"], self.port)
        process = self.start_pod("moorage").wait_deciding()
        wait_answering(self.plane)
        return process

    def ours(self):
        """Every object on the server that the chart or an overlay may have made, by kind and name."""
        found = self.plane.kubectl("get", every_kind(), "-A", "-l", "app.kubernetes.io/part-of=moorage", "-o=json")
        # On Kubernetes 1.30, an empty list of admission policies comes as an item.
        items = [each for each in json.loads(found)["items"] if not each["kind"].endswith("List")]
        return {(each["kind"], each["metadata"]["name"]): each for each in items}


@pytest.fixture
def cluster(control_plane, tmp_path):
    release = Release(control_plane, tmp_path)
    yield release
    for process in release.processes:
        process.kill()


def submit(cluster):
    return cluster.api.request("POST", "/apis/batch/v1/namespaces/default/jobs?dryRun=All", QUEUED_JOB)


def test_install_upgrade_uninstall_and_install_again(cluster):
    # The first version lacks one CRD, and one field of another.
    crds = cluster.chart / "files/crds.yaml"
    current = crds.read_text()
    older = objects(current)
    del older["CustomResourceDefinition", "topologies.moorage.dev"]
    (version,) = older["CustomResourceDefinition", "clusterqueues.moorage.dev"]["spec"]["versions"]
    del version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["fairSharing"]
    crds.write_text(yaml.safe_dump_all(older.values()))
    assert "as single-pod" in cluster.helm("install", "moorage", cluster.chart, "--create-namespace")
    assert len(cluster.api.list(CRD)) == len(older)
    crds.write_text(current)
    cluster.helm("upgrade", "moorage", cluster.chart)
    assert set(cluster.ours()) == set(objects(template()))
    cluster.plane.kubectl("wait", "--for=condition=Established", "crd", "--all")

    process = cluster.start_single_pod()
    cluster.plane.start_controllers("job")
    team = Team(cluster, "lab")
    team.add_flavor("cheap")
    team.add_queues({"cheap": 2}, fairSharing={"weight": 2})
    assert cluster.api.get("ClusterQueue", "lab")["spec"]["fairSharing"] == {"weight": 2}
    cluster.create(*team.nodes("cheap", 2))
    team.submit("first")
    team.wait_running("first")
    team.submit("second")
    team.wait_waiting("second", "quota")
    process.stop()

    def others_fields():
        leases = [cluster.get("Lease", f"moorage-{name}")["spec"] for name in ("watcher", "binder")]
        return cluster.ca_bundles(), cluster.get("Secret", f"{NAME}-tls")["data"], leases

    before = others_fields()
    assert None not in before[0]
    for mode in ("existing-kafka", "bundled-kafka"):
        cluster.helm("upgrade", "moorage", cluster.chart, values={"mode": mode})
        assert set(cluster.ours()) == set(objects(template({"mode": mode})))
        assert others_fields() == before
    cluster.api.patch("Deployment", "moorage-scorer", {"spec": {"replicas": 5}}, NAMESPACE, "scale")
    cluster.helm("upgrade", "moorage", cluster.chart, values={"mode": "bundled-kafka", "image": {"tag": "next"}})
    scorer = cluster.get("Deployment", "moorage-scorer")["spec"]
    assert (scorer["replicas"], scorer["template"]["spec"]["containers"][0]["image"]) == (5, "moorage:next")

    cluster.plane.start_controllers("statefulset", "garbagecollector", "namespace")
    (claim,) = wait_for(lambda: cluster.all("PersistentVolumeClaim"), 60, "the broker's volume claim")
    with pytest.raises(ApiError, match="failed calling webhook"):
        submit(cluster)
    cluster.helm("uninstall", "moorage", "--cascade=foreground", "--wait")

    def is_accepted():
        try:
            return submit(cluster)
        except ApiError:
            return None

    wait_for(is_accepted, 30, "the webhook to be gone")
    assert cluster.all("Pod") == []
    assert {kind for kind, _ in cluster.ours()} == {"CustomResourceDefinition", "Namespace"}
    kept = [*cluster.ours().values(), cluster.get("PersistentVolumeClaim", claim["metadata"]["name"])]
    assert [each for each in kept if "deletionTimestamp" in each["metadata"]] == []
    assert team.get("LocalQueue", "lab")["spec"]["clusterQueue"] == "lab"

    cluster.helm("install", "moorage", cluster.chart)
    cluster.start_single_pod()
    team.finish("first")
    team.wait_running("second")


def test_a_shared_namespace_is_refused_ones_own_is_left_alone_and_the_queues_go_if_asked(cluster):
    cluster.create(manifest("v1", "Namespace", "shared"), manifest("v1", "Namespace", "mine"))
    pod = {"metadata": {"name": "notebook"}, "spec": {"containers": [{"name": "main", "image": "none"}]}}
    cluster.api.request("POST", "/api/v1/namespaces/shared/pods", pod)
    with pytest.raises(ProcessError, match=r"shared has the pod notebook\. Moorage needs a namespace of its own"):
        cluster.helm("install", "moorage", cluster.chart, namespace="shared")
    assert cluster.ours() == {}

    notes = cluster.helm("install", "moorage", cluster.chart, namespace="mine", values={"crds": {"keep": False}})
    assert "kubectl label namespace mine" in notes
    assert {each["metadata"].get("namespace") for each in cluster.ours().values()} == {None, "mine"}
    cluster.helm("uninstall", "moorage", namespace="mine")
    wait_for(lambda: not cluster.ours(), 60, "the CRDs to go")
    assert "deletionTimestamp" not in cluster.api.get("Namespace", "mine")["metadata"]

    cluster.helm("install", "moorage", cluster.chart, namespace=None)
    assert {each["metadata"].get("namespace") for each in cluster.ours().values()} == {None, NAMESPACE}
    labels = cluster.api.get("Namespace", NAMESPACE)["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"


def test_helm_3_which_makes_the_namespace_itself(cluster):
    notes = cluster.helm("install", "moorage", CHART, "--create-namespace", version=OLDEST_HELM)
    assert f"kubectl label namespace {NAMESPACE}" in notes
    cluster.helm("upgrade", "moorage", CHART, values={"mode": "bundled-kafka"}, version=OLDEST_HELM)
    assert set(cluster.ours()) == set(objects(template({"mode": "bundled-kafka"}))) - {("Namespace", NAMESPACE)}
    cluster.helm("uninstall", "moorage", version=OLDEST_HELM)
    assert {kind for kind, _ in cluster.ours()} == {"CustomResourceDefinition"}


@pytest.mark.parametrize("mode", MODES)
def test_the_released_overlay_is_upgraded_in_place_and_then_taken_over_by_helm(cluster, mode, tmp_path):
    def uids():
        # An overlay names a ConfigMap after its content, so those are replaced.
        return {key: each["metadata"]["uid"] for key, each in cluster.ours().items() if key[0] != "ConfigMap"}

    shutil.unpack_archive(RELEASED, tmp_path / "released", filter="data")
    cluster.apply(tmp_path / "released/k8s/overlays" / mode)
    released = uids()
    cluster.apply(mode)
    upgraded = uids()
    assert released.items() < upgraded.items()

    cluster.helm("install", "moorage", CHART, "--take-ownership", "--server-side=false", values={"mode": mode})
    cluster.helm("upgrade", "moorage", CHART, values={"mode": mode, "image": {"tag": "next"}})
    assert uids() == upgraded
    volumes = [each for pod in cluster.templates().values() for each in pod["spec"]["volumes"]]
    assert {each["configMap"]["name"] for each in volumes if "configMap" in each} <= {"moorage-config", "moorage-kafka"}
    cluster.helm("uninstall", "moorage")
    assert {kind for kind, _ in uids()} == {"CustomResourceDefinition", "Namespace"}
