"""A queued Job from beginning to end, with the real Job controller and the webhook."""

import re

import pytest

from tests.live.cluster import APART
from tests.live.objects import manifest
from tests.live.team import KUEUES, POOL, STAMP, WAITING, Team, annotation, resource_group, serve, toleration


def columns(team, kind, name):
    """What `kubectl get` shows, by heading. An empty cell is only spaces, so the headings give the places."""
    head, row = team.cluster.plane.kubectl("get", kind, name, "-n", team.name, "-o", "wide").splitlines()
    return {each[0].strip(): row[each.start() : each.end()].strip() for each in re.finditer(r"\S+(?: \S+)* *", head)}


def wait_share(team, cohort, share):
    def shown():
        return team.get("Cohort", cohort).get("status", {}).get("fairSharing", {}).get("weightedShare")

    team.wait(lambda: shown() == share, f"Cohort {cohort} to have a share of {share}")


@pytest.mark.parametrize(("bus", "group"), [("memory", KUEUES), ("kafka", "moorage.dev")], ids=["memory", "kafka"])
def test_a_job_waits_starts_is_preempted_starts_on_another_flavor_and_finishes(fresh_cluster, request, bus, group):
    cluster = fresh_cluster
    cluster.install_crds()
    cluster.plane.start_controllers("job")
    teams, options = ([*APART, ["webhook"]], request.getfixturevalue("on_kafka")) if bus == "kafka" else ([], {})
    serve(cluster, *teams, configuration={"adoptKueueLabels": group == KUEUES, "fairSharing": {}}, **options)
    team = Team(cluster, "research")
    team.create(manifest("moorage.dev/v1", "WorkloadPriorityClass", "urgent", value=1000))
    team.create(manifest("moorage.dev/v1", "Cohort", "company", spec=resource_group({"spot": 2})))
    team.create(manifest("moorage.dev/v1", "Cohort", "science", spec={"parentName": "company"}))
    team.add_flavor("owned")
    team.add_flavor("spot")
    # The nodes have room for the preemptor beside its victim, so only quota can keep it waiting.
    cluster.add_nodes(*team.nodes("owned", 1, cpu=4), *team.nodes("spot", 1, cpu=4))
    team.add_queues({"owned": 2, "spot": 0}, cohortName="science", preemption={"withinClusterQueue": "LowerPriority"})
    team.wait_active()
    for name, node in (("first", "owned-0"), ("second", "spot-0")):
        team.submit(name, priority_class="urgent", group=group)
        assert team.wait_running(name) == [node] * 2

    # It waits, and says why.
    created = team.submit("train", group=group)
    assert (created["spec"]["suspend"], created["spec"]["template"]["spec"]["schedulerName"]) == (True, "moorage")
    why = team.wait_waiting("train", "flavor owned: insufficient unused quota for cpu")
    assert "flavor spot: insufficient unused quota for cpu" in why
    team.wait_event("train", "Waiting", why)
    assert team.pods("train") == []
    team.wait_status(pending=1, admitted=2, usage={"owned": 2, "spot": 2})
    wait_share(team, "science", 500)
    figures = {"ACTIVE": "True", "PENDING": "1", "ADMITTED": "2"}
    assert columns(team, "mcq", team.name).items() >= (figures | {"COHORT": "science", "SHARE": "500"}).items()
    assert columns(team, "mlq", team.name).items() >= (figures | {"CLUSTERQUEUE": team.name}).items()
    assert columns(team, "mco", "science").items() >= {"PARENT": "company", "SHARE": "500"}.items()

    # It starts.
    team.finish("first")
    assert team.wait_running("train") == ["owned-0"] * 2
    assert team.template("train") == ({POOL: "owned"}, [toleration("owned")])
    assert (team.flavors_of("train"), annotation(team.get("Job", "train"), WAITING)) == ({"cpu": "owned"}, "")
    team.wait_event("train", "Admitted", "on owned")
    team.wait_status(pending=0, admitted=2, usage={"owned": 2, "spot": 2})

    # It is preempted, and is slow to leave.
    team.kubelet.lingering = True
    team.submit("deadline", priority_class="urgent", group=group)
    team.wait(lambda: all("deletionTimestamp" in each["metadata"] for each in team.pods("train")), "its pods to stop")
    team.wait_event("train", "Preempted")
    team.wait_waiting("deadline", "waits for the work that it preempted to leave")
    team.stays(lambda: team.pods("deadline"))
    assert (len(team.pods("train")), team.pods("deadline")) == (2, [])
    team.kubelet.lingering = False
    assert team.wait_running("deadline") == ["owned-0"] * 2
    team.wait_waiting("train", "insufficient unused quota")
    assert team.template("train") == ({}, [])
    team.wait_status(pending=1, admitted=2, usage={"owned": 2, "spot": 2})

    # It starts again, on the other flavor.
    team.finish("second")
    assert team.wait_running("train") == ["spot-0"] * 2
    assert team.template("train") == ({POOL: "spot"}, [toleration("spot")])
    assert team.flavors_of("train") == {"cpu": "spot"}

    # It finishes, and frees its quota.
    team.finish("train")
    status = team.get("Job", "train")["status"]
    assert (status["succeeded"], status.get("failed", 0)) == (2, 0)
    team.wait_status(pending=0, admitted=1, usage={"owned": 2})
    wait_share(team, "science", 0)
    team.submit("next", group=group)
    assert team.wait_running("next") == ["spot-0"] * 2
    assert annotation(team.get("Job", "deadline"), STAMP)
