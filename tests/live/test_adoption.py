"""Moorage starts, with an empty log, in a cluster where queued Jobs already run."""

from tests.live.team import KUEUES, POOL, STAMP, Team, annotation, serve, toleration
from tests.rig.webhook import wait_answering


def two_flavors(cluster, name):
    team = Team(cluster, name)
    for flavor in ("owned", "spot"):
        team.add_flavor(flavor)
        cluster.create(*team.nodes(flavor, 1, cpu=8))
    team.add_queues({"owned": 2, "spot": 2})
    return team


def start_as_kueue_does(team, job, flavor):
    team.submit(job, group=KUEUES, nodeSelector={POOL: flavor}, tolerations=[toleration(flavor)])
    for each in team.wait(lambda: len(pods := team.pods(job)) == 2 and pods, "the Job's pods"):
        name = each["metadata"]["name"]
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": f"{flavor}-0"}}
        team.api.request("POST", f"/api/v1/namespaces/{team.name}/pods/{name}/binding", binding)
    team.wait_running(job)


def test_running_jobs_are_adopted_in_place_from_kueue_and_again_after_a_kill(fresh_cluster):
    cluster = fresh_cluster
    cluster.install_crds()
    cluster.plane.start_controllers("job")
    team = two_flavors(cluster, "research")
    start_as_kueue_does(team, "kueues", "spot")
    spec, pods = team.get("Job", "kueues")["spec"], team.pods()
    assert spec["template"]["spec"]["schedulerName"] == "default-scheduler"

    [moorage] = serve(cluster, configuration={"adoptKueueLabels": True})

    team.wait(lambda: annotation(team.get("Job", "kueues"), STAMP), "Kueue's Job to be stamped")
    assert team.flavors_of("kueues") == {"cpu": "spot"}
    team.wait_status(pending=0, admitted=1, usage={"spot": 2})
    team.submit("ours")
    assert team.wait_running("ours") == ["owned-0"] * 2
    team.submit("waits")
    team.wait_waiting("waits", "flavor spot: insufficient unused quota")
    assert (team.get("Job", "kueues")["spec"], team.pods("kueues")) == (spec, pods)

    def running():
        return team.get("Job", "kueues"), team.get("Job", "ours"), team.pods()

    before = running()
    moorage.kill()
    # As if they had run out.
    cluster.api.delete_all("Lease", "kube-system")
    moorage.start()
    moorage.wait_deciding()
    wait_answering(cluster.plane)

    # Only the new process can have seen this one, so the status that counts it is its work.
    team.submit("later")
    team.wait_waiting("later", "flavor spot: insufficient unused quota")
    team.wait_status(pending=2, admitted=2, usage={"owned": 2, "spot": 2})
    team.stays(running)
    assert running() == before

    team.api.delete("Job", "later", team.name)
    team.finish("kueues")
    assert team.wait_running("waits") == ["spot-0"] * 2
    team.wait_status(pending=0, admitted=2, usage={"owned": 2, "spot": 2})
