"""A cluster that refuses bindings, or lacks the CRDs."""

from tests.live.objects import manifest, node, pod, queue, queued_pod
from tests.rig.api import ApiError

POLICIES = "admissionregistration.k8s.io/v1"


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


def test_without_the_crds_plain_pods_run_and_queues_start_when_they_appear(cluster):
    [moorage] = cluster.run()
    cluster.create(node("n", cpu=2), queued_pod("queued", "team"), pod("plain"))

    assert cluster.wait_bound("plain") == "n"
    cluster.wait_refused("queued", "LocalQueue default/team does not exist")
    assert moorage.log.count("warning: the cluster has no ClusterQueue CRD") == 1
    assert "moorage crds | kubectl apply -f -" in moorage.log

    cluster.install_crds()
    cluster.create(*queue("team", cpu=1))

    assert cluster.wait_bound("queued") == "n"
