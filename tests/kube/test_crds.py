"""The API server accepts the CRDs, keeps all that the structs read, and rejects what they could not."""

import msgspec
import pytest
import yaml

from moorage.events.observations import Seen
from moorage.model.crds import crds
from moorage.model.queues import ClusterQueue, LocalQueue, ResourceFlavor
from tests.kube.objects import custom
from tests.rig.api import ApiError


@pytest.fixture(scope="module")
def plane(shared_control_plane):
    shared_control_plane.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(crds()))
    shared_control_plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    return shared_control_plane


def with_quota(quantity, **flavor):
    resources = [{"name": "cpu", "nominalQuota": quantity}]
    flavors = [{"name": "spot", "resources": resources, **flavor}]
    return {"resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]}


FULL_FLAVOR = {
    "nodeLabels": {"pool": "spot"},
    "nodeTaints": [{"key": "spot", "effect": "NoSchedule"}],
    "tolerations": [{"key": "spot", "operator": "Exists", "tolerationSeconds": 5}],
    "topologyName": "racks",
    "autoscaled": True,
}
FULL_QUEUE = {
    **with_quota(4, priority=2),
    "namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "In", "values": ["a"]}]},
    "cohortName": "all",
    "queueingStrategy": "StrictFIFO",
    "flavorFungibility": {"whenCanBorrow": "TryNextFlavor"},
    "preemption": {"borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": 10}},
    "fairSharing": {"weight": 0.75},
    "admissionChecksStrategy": {"admissionChecks": [{"name": "provisioning", "onFlavors": ["spot"]}]},
    "admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"},
    "policies": {"queueOrder": {"name": "Shortest", "args": {"limit": 3}}},
}


def test_the_checked_in_file_is_current(pytestconfig):
    assert (pytestconfig.rootpath / "k8s/crds.yaml").read_text() == yaml.safe_dump_all(crds(), sort_keys=False)


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        (ResourceFlavor, {}),
        (ResourceFlavor, FULL_FLAVOR),
        (ClusterQueue, {}),
        (ClusterQueue, {"namespaceSelector": {}}),
        (ClusterQueue, {"namespaceSelector": None}),
        (ClusterQueue, FULL_QUEUE),
        *((ClusterQueue, with_quota(quantity)) for quantity in (0, 2, 0.5, "0.5", "500m", "129e6", "1.5Gi")),
        (LocalQueue, {"clusterQueue": "team-a", "stopPolicy": "Hold"}),
    ],
)
async def test_an_object_reads_back_as_it_was_written(client, api, kind, spec):
    written = custom(kind.__name__, spec)
    api.create(written)

    read = {seen.object.metadata.name: seen.object for seen in await client.snapshot([kind]) if isinstance(seen, Seen)}

    assert read[written["metadata"]["name"]].spec == msgspec.convert(written, kind).spec


@pytest.mark.parametrize(
    ("kind", "spec", "field"),
    [
        *(
            ("ClusterQueue", with_quota(quantity), "nominalQuota")
            for quantity in ("lots", "1 Gi", "", "-1", -1, -0.5, True, None, [], [1], {}, {"cpu": 1})
        ),
        ("ClusterQueue", {"queueingStrategy": "Random"}, "queueingStrategy"),
        ("ClusterQueue", {"resourceGroups": [{"coveredResources": [], "flavors": []}]}, "coveredResources"),
        ("ResourceFlavor", {"nodeLabels": {str(n): "x" for n in range(9)}}, "nodeLabels"),
        ("ResourceFlavor", {"nodeTaints": [{"key": "spot"}]}, "effect"),
        ("LocalQueue", {"clusterQueue": ""}, "clusterQueue"),
        ("LocalQueue", None, "spec"),
    ],
)
def test_a_bad_object_is_rejected_by_its_field(api, kind, spec, field):
    with pytest.raises(ApiError, match=f"(?s)^422.*{field}"):
        api.create(custom(kind, spec))


def test_kubectl_applies_lists_and_explains_them(plane):
    queue = custom("ClusterQueue", {**with_quota(0.5), "cohortName": "research"}, "shown")
    plane.kubectl("apply", "--server-side", "-f", "-", input=yaml.safe_dump(queue))

    heading, row = plane.kubectl("get", "mcq", "shown").splitlines()

    assert heading.split() == ["NAME", "COHORT", "STRATEGY", "STOP", "POLICY", "AGE"]
    assert row.split()[:4] == ["shown", "research", "BestEffortFIFO", "None"]
    assert ClusterQueue.__doc__ in plane.kubectl("explain", "clusterqueue")
