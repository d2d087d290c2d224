"""A queue label on a kind that Moorage does not queue, on the real API server with stand-in CRDs."""

import json
import re

import pytest

from moorage.manifests import load
from moorage.model.errors import BadInput
from moorage.rules.copied_labels import POD_MARKS
from moorage.rules.known_kinds import KUBERNETES_GROUPS
from tests.rig.api import ApiError
from tests.rig.webhook import MANIFESTS, wait_answering
from tests.webhook.objects import KUEUES, QUEUE, crd, inside

OWNER = {"apiVersion": "v1", "kind": "Pod", "name": "work", "uid": "1"}
CILIUM, SPARK = ("cilium.io", "CiliumEndpoint"), ("sparkoperator.k8s.io", "SparkApplication")
POD_GROUP, PROBE = ("scheduling.volcano.sh", "PodGroup"), ("monitoring.example.com", "Probe")
WORKLOAD, SNAPSHOT = ("kueue.x-k8s.io", "Workload"), ("snapshot.storage.k8s.io", "VolumeSnapshot")
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def labelled(kind, label, owner=None, marks=(), **fields):
    group, name = kind
    metadata = {"generateName": "x-", "labels": {label: "q"} | dict.fromkeys(marks, "a")}
    metadata |= {"ownerReferences": [owner]} if owner else {}
    return {"apiVersion": f"{group}/v1".lstrip("/"), "kind": name, "metadata": metadata, **fields}


def copies(api, label):
    yield labelled(CILIUM, label, OWNER)
    yield labelled(POD_GROUP, label, OWNER | {"controller": True})
    yield labelled(SPARK, label, OWNER)
    yield from (labelled(PROBE, label, marks=[mark]) for mark in POD_MARKS)
    yield labelled(WORKLOAD, label)
    yield labelled(SNAPSHOT, label)
    yield labelled(("discovery.k8s.io", "EndpointSlice"), label, addressType="IPv4", endpoints=[])
    yield labelled(("apps", "ControllerRevision"), label, revision=1, data={})
    yield labelled(("", "PersistentVolumeClaim"), label, spec=CLAIM)
    # Kubernetes serves this kind from 1.34.
    if "/apis/resource.k8s.io/v1" in api.request("GET", "/")["paths"]:
        yield labelled(("resource.k8s.io", "ResourceClaim"), label, spec={})
    yield labelled(("coordination.k8s.io", "Lease"), label)


@pytest.fixture(scope="module", autouse=True)
def _stand_ins(plane, webhook):
    for kind in (CILIUM, SPARK, POD_GROUP, PROBE, WORKLOAD, SNAPSHOT):
        plane.api.create(crd(*kind))
    plane.kubectl("wait", "--for=condition=Established", "crd", "--all")


@pytest.fixture
def loaded(tmp_path):
    def loaded(*objects):
        (tmp_path / "a.json").write_text(json.dumps(objects))
        return load([str(tmp_path / "a.json")])

    return loaded


@pytest.mark.parametrize("label", [QUEUE, KUEUES])
def test_a_copied_label_is_accepted(user, ns, loaded, label):
    made = [user.create(inside(ns, each)) for each in copies(user, label)]
    metrics = labelled(("metrics.k8s.io", "PodMetrics"), label)
    assert {each["metadata"]["labels"][label] for each in made} == {"q"}
    assert loaded(*made, metrics).skipped == []


@pytest.mark.parametrize("label", [QUEUE, KUEUES])
@pytest.mark.parametrize("kind", [SPARK, POD_GROUP])
def test_a_label_that_a_person_wrote_is_refused(user, ns, loaded, kind, label):
    why = f"does not support the label {label} on a {kind[1]}"
    with pytest.raises(ApiError, match=why):
        user.create(inside(ns, labelled(kind, label)))
    with pytest.raises(BadInput, match=why):
        loaded(labelled(kind, label))
    name = user.create(inside(ns, labelled(kind, "team")))["metadata"]["name"]
    with pytest.raises(ApiError, match=why):
        user.patch(kind[1], name, {"metadata": {"labels": {label: "q"}}}, ns)


def test_a_copy_does_not_wait_for_the_webhook(plane, webhook, user, ns):
    webhook.stop()
    try:
        for each in (*copies(user, QUEUE), *copies(user, KUEUES)):
            user.create(inside(ns, each))
        with pytest.raises(ApiError, match="failed calling webhook"):
            user.create(inside(ns, labelled(SPARK, QUEUE)))
    finally:
        webhook.start()
        wait_answering(plane)


def test_every_group_that_the_server_brings_is_known_as_kubernetes_own(plane):
    ours = {each["spec"]["group"] for each in plane.api.list("CustomResourceDefinition")}
    groups = {each["name"] for each in plane.api.request("GET", "/apis")["groups"]} - ours
    assert [group for group in groups if "." in group and not re.search(KUBERNETES_GROUPS, group)] == []
    assert KUBERNETES_GROUPS in re.sub(r'" \+\s+"', "", MANIFESTS.read_text())
