"""A Job that needs one rack, with the real webhook and Job controller."""

import pytest

from tests.live.objects import manifest, node
from tests.live.team import POOL, Team, pod_spec, serve
from tests.rig.api import ApiError

RACK, HOST, INDEX = "example.com/rack", "kubernetes.io/hostname", "batch.kubernetes.io/job-completion-index"


def levels(*labels):
    return {"levels": [{"nodeLabel": label} for label in labels]}


def racked(name):
    return node(name, cpu=1, labels={POOL: "racks", RACK: name[0], HOST: name})


def indexed_job(team, name, **annotations):
    annotations = {f"moorage.dev/podset-{key.replace('_', '-')}": value for key, value in annotations.items()}
    template = {"metadata": {"annotations": annotations}, "spec": pod_spec()}
    spec = {"parallelism": 3, "completions": 3, "completionMode": "Indexed", "template": template}
    return team.create(manifest("batch/v1", "Job", name, {"moorage.dev/queue-name": team.name}, spec=spec))


def test_a_job_waits_for_a_rack_runs_there_in_rank_order_and_replaces_a_node_inside_it(fresh_cluster):
    cluster = fresh_cluster
    cluster.install_crds()
    cluster.plane.start_controllers("job")
    serve(cluster)
    team = Team(cluster, "team")
    team.add_flavor("racks", topologyName="net")
    team.add_queues({"racks": 10})
    team.wait_active("TopologyNotFound", "ClusterQueue")
    with pytest.raises(ApiError, match="may only be the last"):
        team.create(manifest("moorage.dev/v1", "Topology", "net", spec=levels(HOST, RACK)))
    team.create(manifest("moorage.dev/v1", "Topology", "net", spec=levels(RACK, HOST)))
    with pytest.raises(ApiError, match="levels are immutable"):
        team.patch("Topology", "net", {"spec": levels(HOST)})
    with pytest.raises(ApiError, match="podset-slice-size needs"):
        indexed_job(team, "bad", slice_size="2")
    cluster.create(*map(racked, ("a1", "b1", "b2")))

    def by_rank():
        living = (each for each in team.pods("train") if "deletionTimestamp" not in each["metadata"])
        return [name for _, name in sorted((e["metadata"]["labels"][INDEX], e["spec"].get("nodeName")) for e in living)]

    indexed_job(team, "train", required_topology=RACK)
    team.wait_waiting("train", "the nearest, b, has room for 2 and lacks room for 1 more (1 cpu)")
    cluster.create(racked("b3"))
    team.wait_running("train")
    assert by_rank() == ["b1", "b2", "b3"]

    cluster.api.delete("Node", "b2")
    [lost] = (each for each in team.pods("train") if each["spec"]["nodeName"] == "b2")
    team.api.delete("Pod", lost["metadata"]["name"], team.name)
    team.wait(lambda: "must stay in example.com/rack b" in str(team.get("Job", "train")["metadata"]), "a reason")
    cluster.create(racked("b4"))
    team.wait(lambda: by_rank() == ["b1", "b4", "b3"], "the replacement to be bound in its rack")
