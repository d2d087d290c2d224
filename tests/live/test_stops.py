"""Jobs that a ResourceQuota or an admission policy would stop, with the real controllers and admission plugins."""

import json
import socket

import pytest

from tests.live.cluster import Cluster
from tests.live.objects import manifest, node, pod
from tests.live.team import HOLD, WAITING, Team, annotation, serve
from tests.rig.api import ApiError
from tests.rig.kubernetes import ControlPlane
from tests.rig.moorage import PROGRAM, bytecode_cache
from tests.rig.process import run

pytestmark = pytest.mark.server

REGISTRATION = "admissionregistration.k8s.io/v1"
STARTS = "oldObject.spec.suspend && !object.spec.suspend"
STAMPED = ".metadata.?annotations['moorage.dev/admission'].hasValue()"
RESTRICTED = "pod-security.kubernetes.io/enforce"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Unlike the other live tests' control planes, it refuses a pod whose ServiceAccount does not exist."""
    logs = tmp_path_factory.mktemp("stops")
    with ControlPlane(["--disable-admission-plugins=TaintNodesByCondition"], log_dir=logs) as plane:
        cluster = Cluster(plane, logs)
        cluster.install_crds()
        plane.start_controllers("job", "resourcequota", "serviceaccount")
        serve(cluster)
        cluster.create(manifest("moorage.dev/v1", "WorkloadPriorityClass", "urgent", value=1000))
        cluster.create(manifest("moorage.dev/v1", "ResourceFlavor", "any"), node("n", cpu=100))
        yield cluster
        cluster.stop()


def new_team(cluster, name, cpu=20, **spec):
    team = Team(cluster, name)
    team.add_queues({"any": cpu}, **spec)
    team.wait(lambda: cluster.api.list("ServiceAccount", name), "the default ServiceAccount")
    return team


def limit(team, hard):
    """Returns once Moorage has seen the ResourceQuota, since Kubernetes orders nothing across kinds."""
    team.create(manifest("v1", "ResourceQuota", "limits", spec={"hard": hard}))
    team.wait(lambda: team.get("ResourceQuota", "limits")["status"].get("used"), "the ResourceQuota's status")
    team.submit("vast", pods=1000)
    team.wait_waiting("vast", f"ResourceQuota {team.name}/limits")
    team.api.delete("Job", "vast", team.name)


def rules(team, resource, operation):
    """The fields that aim a policy or a webhook at one team's Jobs or pods."""
    rule = {"apiGroups": ["", "batch"], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]}
    return [rule], {"matchLabels": {"kubernetes.io/metadata.name": team.name}}


def deny(team, resource, operation, condition, reason="Invalid"):
    """Adds a policy with the team's name, and returns once the API server applies it."""
    cluster, (matching, selector) = team.cluster, rules(team, resource, operation)
    validation = {"expression": f"object.metadata.name != 'probe' && !({condition})", "message": "not today"}
    constraints = {"resourceRules": matching, "namespaceSelector": selector}
    policy = {"matchConstraints": constraints, "validations": [validation | {"reason": reason}]}
    binding = {"policyName": team.name, "validationActions": ["Deny"]}
    cluster.create(
        manifest(REGISTRATION, "ValidatingAdmissionPolicy", team.name, spec=policy),
        manifest(REGISTRATION, "ValidatingAdmissionPolicyBinding", team.name, spec=binding),
    )
    if resource == "jobs":
        template = {"spec": pod("", restartPolicy="Never")["spec"]}
        team.create(manifest("batch/v1", "Job", "probe", spec={"suspend": True, "template": template}))

    def is_applied():
        try:
            if resource == "jobs":
                team.patch("Job", "probe", {})
            else:
                team.api.request("POST", f"/api/v1/namespaces/{team.name}/pods?dryRun=All", pod("probe"))
        except ApiError as error:
            return "not today" in str(error)
        return False

    team.wait(is_applied, "the policy to take effect")


def allow(team):
    team.cluster.api.delete("ValidatingAdmissionPolicyBinding", team.name)


def explained(team, job):
    command = [PROGRAM, "explain", f"job/{job}", "-n", team.name, "--kubeconfig", team.cluster.plane.kubeconfig]
    return json.loads(run([*command, "-o", "json"], env=bytecode_cache()))["workloads"][0]["message"]


def admissions(team, job):
    return len(team.events(job, "Admitted"))


def test_a_job_waits_for_its_resource_quota_and_blocks_no_other_namespace(cluster):
    team, other = new_team(cluster, "limited", queueingStrategy="StrictFIFO"), Team(cluster, "neighbour")
    other.create(manifest("moorage.dev/v1", "LocalQueue", other.name, spec={"clusterQueue": team.name}))
    limit(team, {"requests.cpu": 6})

    team.submit("first", pods=4)
    team.submit("second", pods=4)
    other.submit("behind")

    said = (
        "ResourceQuota limited/limits stops it: the 4 pods need 4 of requests.cpu, more than is left of its limit of 6"
    )
    assert team.wait_waiting("second", "ResourceQuota") == said
    team.wait_running("first")
    other.wait_running("behind")
    assert explained(team, "second") == said
    assert (admissions(team, "second"), team.pods("second")) == (0, [])

    team.finish("first")

    team.wait_running("second")
    assert admissions(team, "second") == 1
    assert team.events("first", "FailedCreate") == team.events("second", "FailedCreate") == []


def test_a_job_without_a_limit_that_the_quota_demands_starts_once_a_limit_range_gives_it_one(cluster):
    team = new_team(cluster, "demanding")
    limit(team, {"limits.cpu": 4})
    team.submit("job")
    team.wait_waiting("job", "requires every container to specify limits.cpu")

    team.create(
        manifest("v1", "LimitRange", "defaults", spec={"limits": [{"type": "Container", "default": {"cpu": 2}}]})
    )

    team.wait_running("job")
    assert admissions(team, "job") == 1


def test_an_urgent_job_preempts_for_its_resource_quota(cluster):
    team = new_team(cluster, "crowded", preemption={"withinClusterQueue": "LowerPriority"})
    limit(team, {"pods": 4})
    for name in ("older", "newer"):
        team.submit(name)
        team.wait_running(name)

    team.submit("urgent", priority_class="urgent")

    team.wait_running("urgent")
    team.wait_waiting("newer", "ResourceQuota crowded/limits")
    assert [admissions(team, name) for name in ("older", "newer", "urgent")] == [1, 1, 1]
    assert team.events("older", "Preempted") == []


@pytest.mark.parametrize(("reason", "condition"), [("Invalid", STARTS), ("Forbidden", "true")], ids=["422", "403"])
def test_a_job_whose_start_is_denied_gives_its_quota_back_until_the_patch_would_pass(cluster, reason, condition):
    """The second policy denies every patch to the Job, so its annotations cannot say why it waits."""
    [moorage], team = cluster.processes, new_team(cluster, reason.lower(), cpu=2)
    deny(team, "jobs", "UPDATE", f"object.metadata.name == 'denied' && {condition}", reason)
    policy, dry_runs = (
        f"ValidatingAdmissionPolicy '{team.name}'",
        moorage.metric("moorage_denials_total", request="start") + 2,
    )

    team.submit("denied")
    team.wait_event("denied", "StartDenied", policy)
    team.submit("next")

    team.wait_running("next")
    if condition == STARTS:
        team.wait_waiting("denied", policy)
    assert policy in explained(team, "denied")
    assert f"Job {team.name}/denied is denied (start)" in moorage.log
    team.finish("next")
    team.wait(lambda: moorage.metric("moorage_denials_total", request="start") > dry_runs, "two dry runs to be denied")
    assert moorage.metric("moorage_evictions_total", cluster_queue=team.name, reason="StartDenied") == 1

    allow(team)

    team.wait_running("denied")
    assert annotation(team.get("Job", "denied"), WAITING) == ""


@pytest.mark.parametrize(
    ("what", "condition"),
    [
        ("suspend", "!oldObject.spec.suspend && object.spec.suspend"),
        (
            "restore",
            f"oldObject{STAMPED} && !object{STAMPED}",
        ),
    ],
    ids=["suspend", "restore"],
)
def test_a_denied_stop_is_reported_and_made_once_it_is_allowed(cluster, what, condition):
    [moorage], team = cluster.processes, new_team(cluster, what)
    deny(team, "jobs", "UPDATE", condition)
    team.submit("job")
    team.wait_running("job")

    team.patch("Job", "job", {"metadata": {"annotations": {HOLD: "true"}}})

    assert f"Policy '{what}'" in team.wait_event("job", "FailedUpdate", f"the patch to {what} it")["note"]
    assert moorage.metric("moorage_denials_total", request=what) >= 1
    allow(team)
    team.wait_waiting("job", "")


def test_a_job_whose_pods_are_denied_gives_its_quota_back_until_the_cause_changes(cluster):
    """The causes share one test so that their waits overlap."""
    teams = {name: new_team(cluster, name, cpu=2) for name in ("policy", "security", "range", "account", "hook")}
    policy, security, ranged, account, hook = teams.values()
    deny(policy, "pods", "CREATE", "true")
    cluster.api.patch("Namespace", security.name, {"metadata": {"labels": {RESTRICTED: "restricted"}}})
    ranged.create(manifest("v1", "LimitRange", "large", spec={"limits": [{"type": "Pod", "min": {"cpu": 2}}]}))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        matching, selector = rules(hook, "pods", "CREATE")
        webhook = {"name": "down.example.com", "rules": matching, "namespaceSelector": selector, "sideEffects": "None"}
        webhook |= {
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": f"https://127.0.0.1:{deaf.getsockname()[1]}"},
        }
        cluster.create(manifest(REGISTRATION, "ValidatingWebhookConfiguration", "down", webhooks=[webhook]))
        cluster.round_trip()
        causes = {
            policy: "ValidatingAdmissionPolicy 'policy'",
            security: 'violates PodSecurity "restricted',
            ranged: "minimum cpu usage per Pod is 2",
            account: 'serviceaccount "robot" not found',
            hook: 'failed calling webhook "down.example.com"',
        }
        for team in causes:
            team.submit("job", **({"serviceAccountName": "robot"} if team is account else {}))

        for team, cause in causes.items():
            team.wait_event("job", "PodsDenied", cause)
            assert team.wait_waiting("job", cause).startswith("the API server denies its pods: ")
            team.wait_status(1, 0, {})
        assert causes[account] in explained(account, "job")
        # Nothing that could have stopped these Jobs changes here.
        policy.create(manifest("v1", "ServiceAccount", "unrelated"))
        cluster.stays(lambda: [admissions(team, "job") for team in causes], seconds=6)
        cluster.api.delete("ValidatingWebhookConfiguration", "down")
    allow(policy)
    cluster.api.patch("Namespace", security.name, {"metadata": {"labels": {RESTRICTED: None}}})
    ranged.api.delete("LimitRange", "large", ranged.name)
    account.create(manifest("v1", "ServiceAccount", "robot"))

    for team in causes:
        team.wait_running("job")
    assert [admissions(team, "job") for team in causes] == [2] * len(causes)
