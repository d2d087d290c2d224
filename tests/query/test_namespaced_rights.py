"""Someone with rights in one namespace sees what Moorage wrote there."""

import json
from contextlib import suppress

import pytest

from moorage.model.errors import Unavailable
from tests.kube.proxy import kubeconfig
from tests.query.support import moorage, stamp
from tests.rig.api import ApiError
from tests.rig.process import wait_for
from tests.simulator.operators import job_set, replicated
from tests.simulator.support import job, manifest, pod

RBAC = "rbac.authorization.k8s.io/v1"
NO_QUOTA = "flavor f: insufficient unused quota for cpu"
NO_NODE = "0/3 nodes are available: 3 Insufficient cpu."


@pytest.fixture(scope="module")
def plane(shared_control_plane):
    api = shared_control_plane.api
    api.create(manifest("v1", "Namespace", "team"))
    api.create(manifest("v1", "ServiceAccount", "default", namespace="team"))
    waiting = {"meta": {"annotations": {"moorage.dev/waiting": NO_QUOTA}}, "template": {"priorityClassName": "unseen"}}
    api.create(job("waits", "q", namespace="team", spec={"suspend": True}, **waiting))
    uid = api.create(job("runs", "q", pods=2, namespace="team"))["metadata"]["uid"]
    api.patch("Job", "runs", {"metadata": {"annotations": stamp(uid, 1, pods=2)}}, "team")
    api.create(pod("p", namespace="team"))
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": NO_NODE}
    api.patch("Pod", "p", {"status": {"conditions": [condition]}}, "team", "status")
    return shared_control_plane


@pytest.fixture
def allowed(plane, tmp_path, prefix):
    """Gives a function that runs Moorage as a service account that may list these resources in the namespace team."""

    def sign_in(*resources):
        api, name = plane.api, prefix.rstrip(".")
        rules = [{"apiGroups": ["", "batch", "jobset.x-k8s.io"], "resources": resources, "verbs": ["list"]}]
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "team"}]
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}
        api.create(manifest("v1", "ServiceAccount", name, namespace="team"))
        api.create(manifest(RBAC, "Role", name, namespace="team", rules=rules))
        api.create(manifest(RBAC, "RoleBinding", name, namespace="team", subjects=subjects, roleRef=role))
        issued = api.request("POST", f"/api/v1/namespaces/team/serviceaccounts/{name}/token", {"spec": {}})
        authority = {"certificate-authority": str(plane.ca_file)}
        path = kubeconfig(tmp_path / "kubeconfig", plane.url, {"token": issued["status"]["token"]}, **authority)
        return lambda command: moorage(*command.split(), "--kubeconfig", path)

    return sign_in


def test_the_annotation_the_stamp_and_the_condition_are_shown_with_a_warning(allowed):
    run = allowed("jobs", "pods")
    explained = run("explain job/waits -n team")
    assert NO_QUOTA in explained.stdout
    assert "only what Moorage last wrote in namespace team" in explained.stderr
    assert "ClusterQueue q:\nit is admitted on flavor f with 2 pods" in run("explain job/runs -n team").stdout
    assert run("explain pod/p -n team").stdout == f"team/p: {NO_NODE}\n"
    workloads = json.loads(run("get workloads -n team -o json").stdout)["workloads"]
    assert {each["name"]: (each["state"], each["position"], each["message"]) for each in workloads} == {
        "waits": ("Pending", None, NO_QUOTA),
        "runs": ("Admitted", None, ""),
    }


def test_the_right_to_list_jobs_is_enough_for_a_job(allowed):
    explained = allowed("jobs")("explain job/waits -n team")
    assert NO_QUOTA in explained.stdout
    assert "cannot list pods in namespace team" in explained.stderr


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("get queues -n team", "cannot list localqueues in namespace team"),
        ("get workloads -A", "Without -A"),
        ("explain job/waits -n default", "cannot list pods in namespace default"),
    ],
)
def test_what_needs_more_rights_says_so(allowed, command, error):
    with pytest.raises(Unavailable, match=error):
        allowed("jobs", "pods")(command)


def test_an_administrator_gets_a_fresh_judgement(plane):
    explained = moorage("explain", "job/waits", "-n", "team", "--kubeconfig", plane.kubeconfig)
    assert "unseen" in explained.stdout
    assert explained.stderr == ""


def is_served(api, path):
    with suppress(ApiError):
        return api.request("GET", path)["resources"]


def test_an_operators_kind_is_read_if_the_cluster_has_it_and_the_user_may_list_it(plane, allowed):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for group, version, kind in (("jobset.x-k8s.io", "v1alpha2", "JobSet"), ("ray.io", "v1", "RayJob")):
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
        spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
        plane.api.create(
            manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{names['plural']}.{group}", spec=spec)
        )
        wait_for(lambda path=f"/apis/{group}/{version}": is_served(plane.api, path))
    waiting = {"annotations": {"moorage.dev/waiting": NO_QUOTA}}
    train = job_set("train", replicated("a", 2), spec={"suspend": True}, namespace="team", meta=waiting)
    plane.api.create(train)

    explained = allowed("pods", "jobsets")("explain jobset/train -n team")

    assert NO_QUOTA in explained.stdout
    assert "cannot list rayjobs in namespace team" in explained.stderr
    assert "pytorchjobs" not in explained.stderr
