"""The real API server, calling the webhook through k8s/base/webhook.yaml."""

import re

import pytest

from tests.rig.api import ApiError
from tests.rig.process import wait_for
from tests.rig.webhook import NAMESPACE, Impersonating, wait_answering
from tests.rules.test_one_validation import BAD
from tests.webhook.objects import (
    KUEUES,
    QUEUE,
    STAMP,
    cluster_queue,
    crd,
    cron_job,
    deployment,
    inside,
    job,
    local_queue,
    pod,
)

RESUME = {"spec": {"suspend": False}}
SUSPEND = {"spec": {"suspend": True}}
START = {"metadata": {"annotations": {STAMP: "first"}}, **RESUME}


@pytest.fixture(scope="module", autouse=True)
def job_sets(plane, webhook):
    plane.api.create(crd("jobset.x-k8s.io", "JobSet"))
    plane.kubectl("wait", "--for=condition=Established", "crd", "--all")


def annotated(value):
    return {"metadata": {"annotations": {STAMP: value}}}


def test_it_is_ready_and_takes_no_lease(plane, webhook):
    ready = webhook.get("/readyz")
    assert (ready.status, ready.json()) == (200, {"webhook": "deciding"})
    assert [lease for lease in plane.api.list("Lease") if "moorage" in lease["metadata"]["name"]] == []


@pytest.mark.parametrize("label", [QUEUE, KUEUES])
def test_a_queued_job_changes_in_two_fields_only(user, ns, label):
    plain = user.create(inside(ns, job({"a": "b"}, name="plain", backoffLimit=2)))["spec"]
    queued = user.create(inside(ns, job({label: "q"}, backoffLimit=2)))["spec"]
    for spec in (plain, queued):
        del spec["selector"], spec["template"]["metadata"]
    assert (plain["suspend"], plain["template"]["spec"]["schedulerName"]) == (False, "default-scheduler")
    assert queued == plain | {
        "suspend": True,
        "template": {"spec": plain["template"]["spec"] | {"schedulerName": "moorage"}},
    }


def test_a_default_queue_takes_unlabelled_work_while_it_exists(user, ns):
    def dry_run():
        return user.request("POST", f"/api/v1/namespaces/{ns}/pods?dryRun=All", pod())

    user.create(inside(ns, local_queue("default")))
    wait_for(lambda: dry_run()["spec"]["schedulerName"] == "moorage")
    made = user.create(inside(ns, job()))
    assert (made["metadata"]["labels"][QUEUE], made["spec"]["suspend"]) == ("default", True)
    user.delete("LocalQueue", "default", ns)
    wait_for(lambda: "labels" not in dry_run()["metadata"])
    assert user.list("Pod", ns) == []


@pytest.mark.parametrize(
    ("owner", "template"),
    [
        (deployment({QUEUE: "q"}), "template"),
        (deployment({QUEUE: "q"}, "StatefulSet"), "template"),
        (cron_job({QUEUE: "q"}), "jobTemplate"),
    ],
)
def test_a_template_follows_its_owners_label(user, ns, owner, template):
    def queue_of(obj):
        return obj["spec"][template].get("metadata", {}).get("labels", {}).get(QUEUE)

    assert queue_of(user.create(inside(ns, owner))) == "q"
    for queue in ("other", None):
        assert queue_of(user.patch(owner["kind"], "work", {"metadata": {"labels": {QUEUE: queue}}}, ns)) == queue


@pytest.mark.parametrize("name", ["admin", "friend", f"system:serviceaccount:{NAMESPACE}:binder"])
def test_only_moorage_starts_a_job(plane, user, ns, name):
    user.create(inside(ns, job({QUEUE: "q"})))
    for other in (user, Impersonating(plane, f"system:serviceaccount:{NAMESPACE}-2:binder")):
        for change in (RESUME, RESUME | {"metadata": {"labels": {QUEUE: None}}}):
            with pytest.raises(ApiError, match=r"403.*only Moorage may resume this Job"):
                other.patch("Job", "work", change, ns)
    assert Impersonating(plane, name).patch("Job", "work", START, ns)["spec"]["suspend"] is False


@pytest.mark.parametrize("subresource", [None, "status"])
@pytest.mark.parametrize("work", [job({QUEUE: "q"}), job(), pod({QUEUE: "q"}), pod()])
def test_only_moorage_writes_a_stamp(plane, user, ns, work, subresource):
    kind = user.create(inside(ns, work))["kind"]
    with pytest.raises(ApiError, match="only Moorage may add"):
        user.patch(kind, "work", annotated("mine"), ns, subresource)
    plane.api.patch(kind, "work", annotated("first"), ns)
    for value, verb in (("mine", "change"), (None, "remove")):
        with pytest.raises(ApiError, match=f"only Moorage may {verb}"):
            user.patch(kind, "work", annotated(value), ns, subresource)


@pytest.mark.parametrize("path", ["pods/work/binding", "bindings"])
def test_only_moorage_binds_with_a_stamp(plane, user, ns, path):
    user.create(inside(ns, pod({QUEUE: "q"})))
    binding = {"metadata": {"name": "work", "annotations": {STAMP: "first"}}, "target": {"name": "n"}}
    with pytest.raises(ApiError, match="only Moorage may add"):
        user.request("POST", f"/api/v1/namespaces/{ns}/{path}", binding)
    plane.api.request("POST", f"/api/v1/namespaces/{ns}/{path}", binding)
    assert user.get("Pod", "work", ns)["metadata"]["annotations"] == {STAMP: "first"}


def test_a_copy_loses_its_stamp_and_a_template_gets_none(user, ns):
    copy = job({QUEUE: "q"}, {STAMP: "first", "note": "kept"}, suspend=False)
    copy["spec"]["template"] |= annotated("first")
    made = user.create(inside(ns, copy))
    assert (made["metadata"]["annotations"], made["spec"]["suspend"]) == ({"note": "kept"}, True)
    assert "annotations" not in made["spec"]["template"]["metadata"]
    assert "annotations" not in user.create(inside(ns, pod(annotations={STAMP: "first"})))["metadata"]
    user.create(inside(ns, deployment()))
    for kind in ("Job", "Deployment"):
        with pytest.raises(ApiError, match=r"only Moorage may add \S+ in spec.template"):
            user.patch(kind, "work", {"spec": {"template": annotated("mine")}}, ns)


def test_a_running_job_cannot_grow_or_change_queue(plane, user, ns):
    user.create(inside(ns, job({QUEUE: "q"})))
    user.patch("Job", "work", {"metadata": {"labels": {QUEUE: "other"}}, "spec": {"parallelism": 2}}, ns)
    plane.api.patch("Job", "work", START, ns)
    for change in ({"metadata": {"labels": {QUEUE: "q"}}}, {"spec": {"parallelism": 3}}):
        with pytest.raises(ApiError, match="cannot change while it is admitted"):
            user.patch("Job", "work", change, ns)


@pytest.mark.parametrize(
    ("obj", "why"),
    [
        (cluster_queue(lending=5), "lendingLimit"),
        (
            cluster_queue(admissionChecksStrategy={"admissionChecks": [{"name": "x"}]}),
            "does not support spec.admissionC",
        ),
        (job({QUEUE: "q"}, {"moorage.dev/job-min-parallelism": "many"}), "whole number"),
        *(
            (
                {"apiVersion": "jobset.x-k8s.io/v1", "kind": "JobSet", "metadata": {"name": "s", "labels": {key: "q"}}},
                why,
            )
            for key in (QUEUE, KUEUES)
            for why in [f"does not support the label {key} on a JobSet"]
        ),
    ],
)
def test_a_mistake_is_refused_by_name(user, obj, why):
    with pytest.raises(ApiError, match=f"400.*denied the request.*{why}"):
        user.create(obj)


def test_a_sound_queue_is_accepted_and_its_changes_are_checked(user):
    user.create(cluster_queue())
    with pytest.raises(ApiError, match=r"denied the request.*lendingLimit"):
        user.patch("ClusterQueue", "shared", {"spec": cluster_queue(lending=5)["spec"]})


@pytest.mark.parametrize("namespace", ["kube-system", NAMESPACE])
def test_system_namespaces_are_untouched(user, namespace):
    made = user.create(inside(namespace, job({QUEUE: "q"}, {STAMP: "mine"})))
    assert (made["spec"]["suspend"], made["metadata"]["annotations"][STAMP]) == (False, "mine")


def test_while_it_is_down_only_what_opted_in_is_refused(plane, webhook, user, ns):
    user.create(inside(ns, local_queue("default")))
    user.create(inside(ns, job({QUEUE: "q"})))
    user.create(inside(ns, pod({QUEUE: "q"})))
    webhook.stop()
    try:
        assert webhook.returncode == 0
        for obj in (
            job({QUEUE: "q"}, name="x"),
            pod({KUEUES: "q"}, name="x"),
            pod(None, {STAMP: "s"}, "x"),
            pod(None, {"com.openfaas.profile": "p"}, "x"),
        ):
            with pytest.raises(ApiError, match="failed calling webhook"):
                user.create(inside(ns, obj))
        with pytest.raises(ApiError, match="failed calling webhook"):
            user.patch("Job", "work", RESUME, ns)

        assert user.create(inside(ns, job(name="plain")))["spec"]["suspend"] is False
        user.create(inside(ns, deployment()))
        user.create(inside(ns, pod(name="plain")))
        for namespace in ("kube-system", NAMESPACE):
            user.create(inside(namespace, pod({QUEUE: "q"}, {"moorage.dev/profile": "p"})))
        Impersonating(plane, f"system:serviceaccount:{NAMESPACE}:binder").patch("Job", "work", START, ns)
        user.patch("Pod", "work", {"status": {"phase": "Running"}}, ns, "status")
        user.patch("Job", "work", {"metadata": {"annotations": {"moorage.dev/hold": "true"}}}, ns)
        assert user.patch("Job", "work", SUSPEND, ns)["spec"]["suspend"] is True
        user.delete("Job", "work", ns)
    finally:
        webhook.start()
        wait_answering(plane)


# Kubernetes 1.30 drops resourceClaims before it asks a webhook.
BAD_WORK = [(cause, obj) for cause, obj in BAD if "." not in obj["apiVersion"] and "resourceClaims" not in str(obj)]


@pytest.mark.parametrize(("cause", "content"), BAD_WORK)
def test_the_registration_sends_all_the_work_that_the_loader_refuses(user, ns, cause, content):
    with pytest.raises(ApiError, match=f"denied the request.*{re.escape(cause)}"):
        user.create(inside(ns, acceptable(content)))


def acceptable(value):
    """With the fields that the API server demands and the loader does not."""
    if not isinstance(value, dict):
        return value
    value = {key: acceptable(part) for key, part in value.items()}
    if "template" in value and "selector" not in value:
        value["template"]["spec"]["restartPolicy"] = "Never"
    return value
