"""Kubernetes or Kafka fails under a running Moorage."""

import asyncio
import signal

from aiokafka.admin import AIOKafkaAdminClient

from tests.live.cluster import APART
from tests.live.objects import manifest, node, pod, queue, queued_pod
from tests.rig.api import ApiError
from tests.rig.checks import QUEUE_LABEL, Checks

POLICIES = "admissionregistration.k8s.io/v1"
# Keeps a run going for long enough to be interrupted.
SLOWLY = {"clientConnection": {"qps": 50, "burst": 10}}


def wait_midway(cluster, bound):
    cluster.wait(lambda: len(cluster.api.list("Pod", fieldSelector="spec.nodeName!=")) >= bound, f"{bound} bindings")


def test_a_pod_deleted_during_an_api_server_restart_frees_its_room(cluster):
    cluster.api.create_all(node(f"n{i}", cpu=10) for i in range(20))
    cluster.create(pod("resident", cpu=10, nodeName="n0"))
    cluster.api.create_all(pod(f"p{i}") for i in range(200))
    [moorage] = cluster.start(scheduler=SLOWLY)
    wait_midway(cluster, 20)

    cluster.plane.stop_api_server()
    cluster.wait(lambda: f"cannot reach the Kubernetes API server at {cluster.plane.url}" in moorage.log, "a warning")
    # Paused, it cannot see the deletion before compaction has removed every trace of it.
    moorage.send_signal(signal.SIGSTOP)
    cluster.plane.start_api_server()
    assert len(cluster.unbound()) > 50
    cluster.api.delete("Pod", "resident")
    cluster.plane.stop_api_server()
    cluster.plane.compact()
    cluster.plane.start_api_server()
    moorage.send_signal(signal.SIGCONT)

    cluster.wait_all_bound()
    assert Checks(cluster.api).problems() == []
    assert moorage.metric("moorage_restarts_total") == 0


def test_a_denied_binding_is_withdrawn_and_succeeds_once_the_policy_goes(cluster):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    validation = {"expression": "request.name != 'denied'", "message": "not this one"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
    binding = {"policyName": "deny", "validationActions": ["Deny"]}
    cluster.create(
        manifest(POLICIES, "ValidatingAdmissionPolicy", "deny", spec=policy),
        manifest(POLICIES, "ValidatingAdmissionPolicyBinding", "deny", spec=binding),
        node("n"),
        pod("denied"),
        pod("other"),
    )
    cluster.wait(lambda: is_denied(cluster, "denied"), "the policy to take effect")
    cluster.run()

    refusal = cluster.wait_event("denied", "FailedScheduling")

    assert refusal["note"].startswith("the API server refused to bind it: ")
    assert "not this one" in refusal["note"]
    # It is the older, so the node's one core was its own until the withdrawal.
    assert cluster.wait_bound("other") == "n"
    cluster.wait_refused("denied", "Insufficient cpu")
    cluster.api.delete("Pod", "other")
    assert cluster.wait_refused("denied", "not this one")["reason"] == "SchedulerError"

    cluster.api.delete("ValidatingAdmissionPolicyBinding", "deny")

    assert cluster.wait_bound("denied") == "n"


def is_denied(cluster, name):
    body = {"metadata": {"name": name}, "target": {"name": "n"}}
    try:
        cluster.api.request("POST", f"/api/v1/namespaces/default/pods/{name}/binding?dryRun=All", body)
    except ApiError as error:
        return "not this one" in str(error)
    return False


def test_without_the_crds_plain_pods_run_and_queues_start_when_they_appear(fresh_cluster):
    cluster = fresh_cluster
    [moorage] = cluster.run()
    cluster.create(node("n", cpu=2), queued_pod("queued", "team"), pod("plain"))

    assert cluster.wait_bound("plain") == "n"
    cluster.wait_refused("queued", "LocalQueue default/team does not exist")
    assert moorage.log.count("warning: the cluster has no ClusterQueue CRD") == 1
    assert "moorage crds | kubectl apply -f -" in moorage.log

    cluster.install_crds()
    cluster.create(*queue("team", cpu=1))

    assert cluster.wait_bound("queued") == "n"


def test_deleting_every_topic_loses_neither_pods_nor_quota(cluster, on_kafka):
    cluster.install_crds()
    cluster.api.create_all([*queue("team", cpu=50), *(node(f"n{i}", cpu=10) for i in range(30))])
    cluster.create(*(pod(f"p{i}") if i % 4 else queued_pod(f"q{i}", "team") for i in range(400)))
    processes = cluster.start(*APART, scheduler=SLOWLY, **on_kafka)
    wait_midway(cluster, 40)

    asyncio.run(delete_topics(**on_kafka))

    midway = Checks(cluster.api)
    assert len(midway.stranded()) > 50
    checks = cluster.wait_settled()
    assert (checks.problems(), len(checks.bound)) == ([], 300)
    assert sum(QUEUE_LABEL in each["metadata"].get("labels", {}) for each in checks.bound) == 50
    for process in processes:
        assert "reading the log from its beginning" in process.log


async def delete_topics(kafka, prefix):
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka)
    await admin.start()
    try:
        await admin.delete_topics([topic for topic in await admin.list_topics() if topic.startswith(prefix)])
    finally:
        await admin.close()
