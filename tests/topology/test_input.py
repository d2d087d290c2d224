"""What may be written about topology. The webhook and the loader refuse the same, and name the cause."""

import json

import pytest

from moorage.manifests import load
from moorage.model.errors import BadInput
from tests.simulator.support import by_name, job, manifest, pod, simulate, write
from tests.topology.support import BLOCK, HOST, RACK, asking, gang, hosts, racked_queues, topology
from tests.webhook.test_rules import refusal

LAYERS = "slice-required-topology-constraints"


def layers(*pairs):
    return json.dumps([{"topology": level, "size": size} for level, size in pairs])


BAD_ANNOTATIONS = {
    "podset-required-topology must name a node label": {"required-topology": "a rack"},
    "podset-preferred-topology exclude each other": {"unconstrained-topology": "true", "preferred-topology": RACK},
    'podset-unconstrained-topology must be "true" or "false"': {"unconstrained-topology": "yes"},
    "podset-slice-required-topology needs": {"slice-required-topology": RACK},
    "podset-slice-size needs": {"slice-size": "2"},
    "podset-slice-size must be a whole number from 1": {"slice-required-topology": RACK, "slice-size": "0"},
    "slices of 5 pods, but the pod set has only 4": {"slice-required-topology": RACK, "slice-size": "5"},
    "must be a JSON list": {LAYERS: '[{"topology": "rack"}]'},
    "must have 1 to 3 entries, not 0": {LAYERS: "[]"},
    "must have 1 to 3 entries, not 4": {LAYERS: layers(*((level, 1) for level in "abcd"))},
    "names a level twice": {LAYERS: layers((RACK, 4), (RACK, 2))},
    "the size 3 must divide the size 4": {LAYERS: layers((RACK, 4), (HOST, 3))},
    "not '-2'": {LAYERS: layers((RACK, -2))},
    "podset-slice-size exclude each other": {LAYERS: layers((RACK, 2)), "slice-size": "2"},
    "podset-group-name needs": {"group-name": "g"},
    "must be a name that is not a number": {"group-name": "7", "required-topology": RACK},
    "needs two pod sets, a leader and its workers": {"group-name": "g", "required-topology": RACK},
    "constraints exclude each other": {"group-name": "g", "required-topology": RACK, LAYERS: layers((HOST, 2))},
    "did you mean": {"requierd-topology": RACK},
}
BAD_OBJECTS = {
    "put it on the pod template": job("j", "q", meta={"annotations": asking(RACK)}),
    "pod-index-offset must be a whole number": gang("j", 2, {"moorage.dev/pod-index-offset": "-1"}),
    "podset-preferred-topology must name": pod("p", queue="q", meta={"annotations": asking(preferred="a b")}),
    "two have the same nodeLabel": topology(levels=[RACK, RACK]),
    "kubernetes.io/hostname may only be the last": topology(levels=[HOST, RACK]),
    "levels": topology(levels=[]),
    "nodeLabel": topology(levels=["a rack"]),
    "'A' cannot be a name": manifest("moorage.dev/v1", "ResourceFlavor", "f", spec={"topologyName": "A"}),
}


def assert_both_refuse(tmp_path, content, cause):
    webhook_says = refusal(content, kueue_labels=True)
    assert cause in webhook_says
    with pytest.raises(BadInput) as error:
        load([write(tmp_path / "a.json", content)])
    assert webhook_says in str(error.value)


@pytest.mark.parametrize("prefix", ["moorage.dev", "kueue.x-k8s.io"])
@pytest.mark.parametrize("cause", BAD_ANNOTATIONS)
def test_bad_annotations_are_refused_by_name(tmp_path, cause, prefix):
    annotations = {f"{prefix}/podset-{name}": value for name, value in BAD_ANNOTATIONS[cause].items()}
    assert_both_refuse(tmp_path, gang("j", 4, annotations), cause)


@pytest.mark.parametrize("cause", BAD_OBJECTS)
def test_bad_objects_are_refused_by_name(tmp_path, cause):
    assert_both_refuse(tmp_path, BAD_OBJECTS[cause], cause)


@pytest.mark.parametrize(
    "annotations",
    [
        asking(BLOCK, RACK),
        asking(slices=[(RACK, 4), (HOST, 2)]),
        {"moorage.dev/podset-unconstrained-topology": "false"},
    ],
)
def test_the_webhook_accepts(annotations):
    assert refusal(gang("j", 4, annotations)) == ""


@pytest.mark.parametrize("version", ["v1alpha1", "v1beta1", "v1beta2"])
def test_kueues_topology_is_read(tmp_path, version):
    [loaded] = (
        e.object
        for e in load([write(tmp_path / "a.json", topology() | {"apiVersion": f"kueue.x-k8s.io/{version}"})]).objects
        if e.object.ref.kind == "Topology"
    )
    assert loaded.spec.labels == (BLOCK, RACK, HOST)


BAD_GROUPS = {
    "is on 3 pod sets": [(1, RACK), (2, RACK), (3, RACK)],
    "needs a leader": [(1, RACK), (1, RACK), (2, RACK), (2, RACK)],
    "must ask for the same required and preferred topology": [(1, RACK), (2, BLOCK)],
}


@pytest.mark.parametrize("cause", BAD_GROUPS)
def test_a_pod_set_group_that_is_not_a_leader_and_its_workers_waits_and_says_why(cause):
    size = {"moorage.dev/pod-group-total-count": str(len(BAD_GROUPS[cause]))}
    pods = [
        pod(
            f"g-{index}",
            cpu,
            queue="q",
            labels={"moorage.dev/pod-group-name": "g"},
            meta={"annotations": asking(level, group="t") | size},
        )
        for index, (cpu, level) in enumerate(BAD_GROUPS[cause])
    ]
    assert cause in by_name(simulate(hosts("a1x"), racked_queues(), pods)["workloads"])["g"]["message"]


def job_set(*pod_sets):
    """Each pod set is its number of pods and its annotations."""
    jobs = [
        {"name": f"set{index}", "replicas": 1, "template": {"spec": gang("j", pods, annotations)["spec"]}}
        for index, (pods, annotations) in enumerate(pod_sets)
    ]
    labels = {"moorage.dev/queue-name": "q"}
    return manifest("jobset.x-k8s.io/v1alpha2", "JobSet", "j", labels=labels, spec={"replicatedJobs": jobs})


def test_an_operators_pod_sets_have_slices_and_groups():
    grouped = asking(RACK, group="g")
    pod_sets = (1, grouped), (2, grouped), (4, asking(BLOCK, slices=[(RACK, 2)]))
    [workload] = simulate(hosts("a1x a1y a2x a2y a3x b1x b1y b1z"), racked_queues(), job_set(*pod_sets))["workloads"]
    assert [each["within"] for each in workload["topology"]] == [
        {BLOCK: "b", RACK: "1", HOST: "b1x"},
        {BLOCK: "b", RACK: "1"},
        {BLOCK: "a"},
    ]


BAD_POD_SETS = {
    "slices of 3 pods, but the pod set has only 2": [(2, asking(slices=[(RACK, 3)]))],
    "needs a leader": [(2, asking(RACK, group="g"))] * 2,
}


@pytest.mark.parametrize("cause", BAD_POD_SETS)
def test_an_operators_pod_sets_are_refused_by_name(tmp_path, cause):
    with pytest.raises(BadInput, match=cause):
        load([write(tmp_path / "a.json", job_set(*BAD_POD_SETS[cause]))])
