"""2,000 pods on 500 nodes: in one process with no broker, and in six on Kafka."""

import pytest

from tests.live.cluster import APART
from tests.live.objects import HOSTNAME, ZONE, node, pod, queue, queued_pod
from tests.rig.checks import QUEUE_LABEL, Checks


@pytest.fixture(params=["memory", "kafka"])
def layout(request):
    """The processes, and their options."""
    return (APART, request.getfixturevalue("on_kafka")) if request.param == "kafka" else ([()], {})


def queued(pods):
    return [each for each in pods if QUEUE_LABEL in each["metadata"].get("labels", {})]


def proposals(processes):
    return [each.metric("moorage_work_total", topic="proposals") for each in processes if "scorer" in each.services]


def test_every_pod_binds_until_quota_or_room_runs_out(fresh_cluster, layout):
    cluster, (teams, options) = fresh_cluster, layout
    cluster.install_crds()
    cluster.api.create_all([*queue("team", cpu=100), *(node(f"n{i}", cpu=5) for i in range(500))])
    processes = cluster.run(*teams, **options)

    cluster.api.create_all(pod(f"p{i}") for i in range(2000))
    cluster.wait_all_bound()

    assert all(proposals(processes))

    cluster.api.create_all(queued_pod(f"q{i}", "team") for i in range(200))
    cluster.wait(lambda: len(cluster.unbound()) <= 100, "the quota to be used", pause=0.2)
    # 400 cores are left, and these ask for 600.
    cluster.api.create_all(pod(f"late{i}") for i in range(600))
    checks = cluster.wait_settled()

    assert checks.problems() == []
    assert (len(checks.bound), len(queued(checks.bound)), len(checks.pending)) == (2500, 100, 300)
    assert {each["status"]["conditions"][0]["reason"] for each in queued(checks.pending)} == {"WaitingForQuota"}


def test_after_a_kill_of_everything_midway_every_pod_that_fits_is_bound(fresh_cluster, layout):
    cluster, (teams, options) = fresh_cluster, layout
    cluster.install_crds()
    # The plain pods ask for 3,200 whole cores of 3,000. The halves are left for the queue, so only quota limits it.
    cluster.api.create_all([*queue("team", cpu=50), *(node(f"n{i}", cpu=6.5) for i in range(500))])
    in_queue = [queued_pod(f"q{i}", "team", cpu=0.5) for i in range(200)]
    cluster.api.create_all([*in_queue[:60], *(pod(f"p{i}", cpu=2 if i % 5 < 3 else 1) for i in range(2000))])
    # The limit keeps it from finishing between two looks.
    doomed = cluster.start(*teams, brief_leases=True, scheduler={"clientConnection": {"qps": 200}}, **options)
    # From the server's cache, so that a look is quick.
    bound_in_queue = {"labelSelector": QUEUE_LABEL, "fieldSelector": "spec.nodeName!=", "resourceVersion": "0"}
    cluster.wait(lambda: len(cluster.api.list("Pod", **bound_in_queue)) >= 30, "some of the quota to be used")

    for process in doomed:
        process.kill()

    midway = Checks(cluster.api)
    assert 30 <= len(queued(midway.bound)) <= 60
    assert len(midway.stranded()) > 500

    # Whoever forgot the quota in use would now give it out again.
    cluster.api.create_all(in_queue[60:])
    cluster.run(*teams, **options)
    checks = cluster.wait_settled()

    assert checks.problems() == []
    assert len(queued(checks.bound)) == 100
    assert len(checks.pending) > 100


def test_hard_spread_and_anti_affinity_hold_with_two_scorers(fresh_cluster, on_kafka):
    cluster = fresh_cluster
    # The large zone would draw more than its share, and a large node more than one pod of an app.
    zones = {f"n{i}": "abccc"[i % 5] for i in range(500)}
    cluster.api.create_all(node(name, 256 if name.endswith("00") else 16, {ZONE: zone}) for name, zone in zones.items())
    processes = cluster.run(*(team for team in APART if team != ["queue-manager"]), **on_kafka)

    def replica(index):
        labels = {"app": f"app{index % 4}"}
        peers = {"labelSelector": {"matchLabels": labels}}
        spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **peers}
        apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME, **peers}]}
        return pod(f"p{index}", 1, labels, topologySpreadConstraints=[spread], affinity={"podAntiAffinity": apart})

    # With no owner, the pods of one app are shared between the scorers, and so conflict as often as they can.
    cluster.api.create_all(replica(index) for index in range(1000))
    # It starts last, so that they all arrive at once.
    cluster.run(["queue-manager"], **on_kafka)
    cluster.wait_all_bound()

    assert all(proposals(processes))
    for app in range(4):
        nodes = [each["spec"]["nodeName"] for each in cluster.api.list("Pod", labelSelector=f"app=app{app}")]
        assert len(set(nodes)) == 250
        assert sorted(sum(zones[name] == zone for name in nodes) for zone in "abc") == [83, 83, 84]
