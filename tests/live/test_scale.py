"""Over 2,000 pods on 500 nodes: in one process with no broker, and in six on Kafka."""

import pytest

from tests.live.cluster import APART
from tests.live.objects import HOSTNAME, ZONE, node, pod, queue, queued_pod
from tests.rig.checks import QUEUE_LABEL

# The large zone would draw more than its share, and a large node more than one pod of an app.
ZONES = {f"n{i}": "abccc"[i % 5] for i in range(500)}
CORES = {name: 16 if name.endswith("00") else 4 for name in ZONES}


def replica(index):
    """With no owner, the pods of one app are shared between the scorers, and so conflict as often as they can."""
    labels = {"app": f"app{index % 4}"}
    peers = {"labelSelector": {"matchLabels": labels}}
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **peers}
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME, **peers}]}
    return pod(f"r{index}", 1, labels, topologySpreadConstraints=[spread], affinity={"podAntiAffinity": apart})


def having(label, pods):
    return [each for each in pods if label in each["metadata"].get("labels", {})]


@pytest.mark.parametrize("bus", ["memory", "kafka"])
def test_pods_keep_their_hard_constraints_and_bind_until_quota_or_room_runs_out(fresh_cluster, request, bus):
    cluster, api = fresh_cluster, fresh_cluster.api
    cluster.install_crds()
    api.create_all([*queue("team", cpu=100), *(node(name, CORES[name], {ZONE: ZONES[name]}) for name in ZONES)])
    last, options = (), {}
    if bus == "kafka":
        last, options = ["queue-manager"], request.getfixturevalue("on_kafka")
        cluster.run(*(team for team in APART if team != last), **options)

    api.create_all(replica(index) for index in range(604))
    # It starts last, so that they all arrive at once.
    cluster.run(last, **options)
    cluster.wait_all_bound()
    api.create_all(queued_pod(f"q{i}", "team") for i in range(150))
    cluster.wait(lambda: len(cluster.unbound()) <= 50, "the quota to be used", pause=0.2)
    # Fifty more than there is room for.
    api.create_all(pod(f"p{i}") for i in range(sum(CORES.values()) - 704 + 50))
    cluster.wait(lambda: len(cluster.unbound()) <= 100, "the nodes to fill", pause=0.5)
    checks = cluster.wait_settled()

    assert checks.problems() == []
    assert len(checks.bound) == sum(CORES.values()) > 2000
    assert (len(having(QUEUE_LABEL, checks.bound)), len(checks.pending)) == (100, 100)
    waiting = having(QUEUE_LABEL, checks.pending)
    assert {each["status"]["conditions"][0]["reason"] for each in waiting} == {"WaitingForQuota"}
    for app in range(4):
        replicas = [each for each in having("app", checks.bound) if each["metadata"]["labels"]["app"] == f"app{app}"]
        nodes = {each["spec"]["nodeName"] for each in replicas}
        assert len(nodes) == 151
        assert sorted(sum(ZONES[name] == zone for name in nodes) for zone in "abc") == [50, 50, 51]
    scorers = [process for process in cluster.processes if "scorer" in process.services]
    assert all(scorer.metric("moorage_work_total", topic="proposals") for scorer in scorers)
