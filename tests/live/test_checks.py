"""The rig's checks can fail, so it means something when they pass."""

import pytest

from tests.live.objects import manifest, node, pod, queue, queued_pod
from tests.live.team import pod_spec
from tests.rig.checks import QUEUE_LABEL, Checks


def test_an_overcommitted_node_is_found_with_sidecars_and_init_containers_counted(cluster):
    sidecar = {"name": "side", "image": "none", "restartPolicy": "Always", "resources": {"requests": {"cpu": "500m"}}}
    setup = {"name": "setup", "image": "none", "resources": {"requests": {"cpu": "2"}}}
    cluster.create(node("full"), pod("exact", nodeName="full"))
    cluster.create(node("over", cpu=2), pod("large", nodeName="over", initContainers=[sidecar, setup]))

    assert Checks(cluster.api).problems() == ["node over is short of 0.5 cpu"]


def test_a_pending_pod_is_stranded_only_if_a_node_would_take_it(cluster):
    cluster.create(node("cordoned", unschedulable=True), node("tainted", taints=[{"key": "k", "effect": "NoSchedule"}]))
    tolerant = {"tolerations": [{"key": "k", "operator": "Exists"}]}
    cluster.create(pod("repelled"), pod("large", cpu=2, **tolerant), pod("choosy", nodeSelector={"a": "b"}, **tolerant))
    cluster.create(pod("fits", **tolerant))

    assert Checks(cluster.api).problems() == ["pod default/fits is pending but fits node tainted"]


def test_quota_excuses_a_pending_pod_and_must_not_be_passed(cluster):
    cluster.install_crds()
    cluster.create(node("n", cpu=9), *queue("team", cpu=1), queued_pod("waits", "team"))
    assert Checks(cluster.api).problems() == ["pod default/waits is pending but fits node n"]

    cluster.create(queued_pod("first", "team", nodeName="n"))
    assert Checks(cluster.api).problems() == []

    cluster.create(queued_pod("second", "team", nodeName="n"))
    assert Checks(cluster.api).problems() == ["ClusterQueue team uses 2 cpu of 1"]


def test_a_job_is_stranded_only_if_all_its_pods_fit_and_its_pods_are_charged_to_its_queue(cluster):
    def job(name, pods):
        spec = {"suspend": True, "parallelism": pods, "template": {"spec": pod_spec()}}
        return manifest("batch/v1", "Job", name, {QUEUE_LABEL: "batch"}, spec=spec)

    cluster.install_crds()
    *_, pair = cluster.create(node("a"), node("b"), *queue("batch", cpu=3), job("trio", 3), job("pair", 2))
    assert Checks(cluster.api).problems() == ["Job default/pair is suspended but fits nodes a, b"]

    member = pod("member", cpu=4, nodeName="c")
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "pair", "uid": pair["metadata"]["uid"]}
    member["metadata"]["ownerReferences"] = [owner]
    cluster.create(node("c", cpu=4), member)
    assert Checks(cluster.api).problems() == ["ClusterQueue batch uses 4 cpu of 3"]


def test_a_pod_that_they_cannot_judge_is_an_error(cluster):
    cluster.create(pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))

    with pytest.raises(NotImplementedError, match="default/p"):
        Checks(cluster.api).stranded()
