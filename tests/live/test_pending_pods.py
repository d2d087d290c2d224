"""What a pod is told, and what ends its wait."""

import json

import pytest

from tests.devices.limits import TOO_MANY_CLAIMS
from tests.live.objects import node, pod, queue, queued_pod
from tests.rig.moorage import PROGRAM, bytecode_cache
from tests.rig.process import run

# A mistake that the CRD's own rules cannot see.
OVERLENT = {"name": "malformed", "resources": [{"name": "cpu", "nominalQuota": 1, "lendingLimit": 2}]}


def test_a_bound_pod_gets_a_scheduled_event(served):
    served.create(node("n"), pod("p"))

    event = served.wait_event("p", "Scheduled")

    assert served.node_of("p") == "n"
    assert (event["type"], event["action"], event["reportingController"]) == ("Normal", "Binding", "moorage")
    assert event["note"] == "Successfully assigned default/p to n"


def test_a_pod_that_does_not_fit_is_told_once_in_kube_schedulers_words(served):
    served.add_nodes(node("n"))
    served.create(pod("occupant", nodeName="n"), pod("ours"), pod("theirs", schedulerName="default-scheduler"))
    with served.plane.start_scheduler():
        theirs = served.wait_refused("theirs", "Insufficient cpu")

    ours = served.wait_refused("ours")
    event = served.wait_event("ours", "FailedScheduling")

    assert ours["reason"] == theirs["reason"] == "Unschedulable"
    # That clause is about resource claims, which Moorage does not handle.
    assert ours["message"] == theirs["message"].replace(" no new claims to deallocate,", "")
    assert (event["type"], event["note"]) == ("Warning", ours["message"])
    # Longer than the answer deadline, after which unanswered work would be repeated.
    served.stays(lambda: (served.api.get("Pod", "ours"), served.events("ours", "FailedScheduling")), seconds=6)
    assert len(served.events("ours", "FailedScheduling")) == 1


@pytest.mark.parametrize(
    ("spec", "saying"),
    [
        pytest.param({"unschedulable": True}, "1 node(s) were unschedulable", id="uncordoned"),
        pytest.param({"taints": [{"key": "k", "effect": "NoSchedule"}]}, "untolerated taint", id="untainted"),
    ],
)
def test_a_pending_pod_binds_when_its_node_opens(served, spec, saying):
    served.create(node("n", **spec), pod("p"))
    served.wait_refused("p", saying)

    served.api.patch("Node", "n", {"spec": dict.fromkeys(spec)})

    assert served.wait_bound("p") == "n"
    assert served.condition("p")["status"] == "True"


def test_a_pending_pod_binds_when_a_node_is_added(served):
    served.create(node("small"), pod("p", cpu=2))
    served.wait_refused("p", "1 Insufficient cpu")

    served.create(node("large", cpu=2))

    assert served.wait_bound("p") == "large"


@pytest.mark.parametrize("how", ["deleted", "finished"])
def test_a_pending_pod_binds_when_another_leaves(served, how):
    served.create(node("n"), pod("first"))
    served.wait_bound("first")
    served.create(pod("second"))
    served.wait_refused("second", "1 Insufficient cpu")

    if how == "deleted":
        served.api.delete("Pod", "first")
    else:
        served.api.patch("Pod", "first", {"status": {"phase": "Succeeded"}}, subresource="status")

    assert served.wait_bound("second") == "n"


def test_a_gated_pod_waits_until_it_is_ungated(served):
    served.add_nodes(node("n"))
    [gated] = served.create(pod("p", schedulingGates=[{"name": "example.com/gate"}]))
    served.stays(lambda: served.api.get("Pod", "p"))
    assert served.api.get("Pod", "p") == gated

    served.api.patch("Pod", "p", {"spec": {"schedulingGates": None}})

    assert served.wait_bound("p") == "n"


def test_another_schedulers_pods_are_left_alone_but_counted(served):
    served.add_nodes(node("n", cpu=3))
    _, waiting, _ = served.create(
        pod("running", cpu=2, schedulerName="other", nodeName="n"),
        pod("waiting", schedulerName="other"),
        pod("large", cpu=2),
    )

    served.wait_refused("large", "1 Insufficient cpu")
    served.create(pod("small"))

    assert served.wait_bound("small") == "n"
    assert served.api.get("Pod", "waiting") == waiting


def test_a_pod_with_too_many_resource_claims_is_refused_by_name_while_others_go_on(served):
    served.create(node("n"), pod("claims", resourceClaims=TOO_MANY_CLAIMS), pod("plain"))

    refusal = served.wait_refused("claims", "Moorage does not support a pod with more than 32 resource claims")

    assert refusal["reason"] == "Unsupported"
    assert served.wait_event("claims", "FailedScheduling")["note"] == refusal["message"]
    assert served.wait_bound("plain") == "n"


@pytest.mark.parametrize(
    ("name", "spec", "saying"),
    [
        ("unsupported", {"admissionChecksStrategy": {"admissionChecks": [{"name": "a"}]}}, "admission checks"),
        (
            "malformed",
            {
                "cohortName": "shared",
                "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [OVERLENT]}],
            },
            "lendingLimit 2 is above nominalQuota 1",
        ),
    ],
    ids=["unsupported", "malformed"],
)
def test_a_bad_cluster_queue_is_reported_on_itself_while_others_go_on(served, name, spec, saying):
    served.create(*queue(name, cpu=1, **spec), *queue(f"beside-{name}", cpu=1), node("n", cpu=2))
    served.create(queued_pod("behind-bad", name), queued_pod("behind-good", f"beside-{name}"))

    event = served.wait_event(name, "Refused", kind="ClusterQueue")

    assert event["type"] == "Warning"
    assert saying in event["note"]
    served.wait_refused("behind-bad", f"ClusterQueue {name} is refused: {event['note']}")
    assert served.wait_bound("behind-good") == "n"

    _, mended, _ = queue(name, cpu=1)
    served.api.patch("ClusterQueue", name, {"spec": dict.fromkeys(spec) | mended["spec"]})

    assert served.wait_bound("behind-bad") == "n"


def test_explain_reads_a_live_cluster_and_changes_nothing(served):
    served.create(node("small"), node("large", cpu=4))
    # Another scheduler's, so that they are still pending when asked about.
    served.create(pod("fits", cpu=2, schedulerName="other"), pod("huge", cpu=8, schedulerName="other"))
    before = served.api.list("Pod"), served.api.list("Node")

    output = run([PROGRAM, "explain", "--kubeconfig", served.plane.kubeconfig, "-o", "json"], env=bytecode_cache())

    pods = {each["name"]: each for each in json.loads(output)["pods"]}
    assert {each["name"]: each["feasible"] for each in pods["fits"]["nodes"]} == {"small": False, "large": True}
    assert pods["huge"]["message"].startswith("0/2 nodes are available: 2 Insufficient cpu.")
    assert (served.api.list("Pod"), served.api.list("Node")) == before
    assert served.events("huge", "FailedScheduling") == []
