"""The API server accepts the CRDs, keeps all that the structs read, and rejects what they could not."""

import msgspec
import pytest
import yaml
from msgspec.structs import replace

from moorage.events.observations import Seen
from moorage.events.writes import SetStatus
from moorage.manifests.crds import crds
from moorage.model.queues import ClusterQueue, Cohort, LocalQueue, ResourceFlavor
from moorage.watcher.kinds import PROJECTIONS
from tests.kube.objects import custom, manifest, ref
from tests.manifests.queue_mistakes import BEYOND_THE_CRD, MISTAKES, SOUND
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
    "tolerations": [{"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}],
    "topologyName": "racks",
    "autoscaled": True,
    "provisioningTimeout": "1h30m",
    "provisioning": {
        "provisioningClassName": "check-capacity.autoscaling.x-k8s.io",
        "parameters": {"ValidUntilSeconds": "60"},
        "managedResources": ["nvidia.com/gpu"],
        "retryStrategy": {"backoffLimitCount": 0, "backoffBaseSeconds": 1, "backoffMaxSeconds": 2},
        "podSetUpdates": {"nodeSelector": [{"key": "example.com/id", "valueFromProvisioningClassDetail": "Id"}]},
        "podSetMergePolicy": "IdenticalPodTemplates",
    },
    "costPerHour": {"cpu": 0.03, "nvidia.com/gpu": "2.5"},
}
FULL_QUEUE = {
    **with_quota(4, priority=2),
    "namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "In", "values": ["a"]}]},
    "cohortName": "all",
    "queueingStrategy": "StrictFIFO",
    "flavorFungibility": {"whenCanBorrow": "TryNextFlavor"},
    "preemption": {
        "reclaimWithinCohort": "Any",
        "borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": 10},
    },
    "fairSharing": {"weight": 0.75},
    "admissionChecksStrategy": {"admissionChecks": [{"name": "provisioning", "onFlavors": ["spot"]}]},
    "admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"},
    "policies": {"queueOrder": {"name": "Shortest", "args": {"limit": 3}}},
}


def test_the_checked_in_file_is_current(pytestconfig):
    assert (pytestconfig.rootpath / "k8s/base/crds.yaml").read_text() == yaml.safe_dump_all(crds(), sort_keys=False)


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
        (Cohort, {}),
        (Cohort, {**with_quota(4), "parentName": "all", "fairSharing": {"weight": 2}}),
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
        ("LocalQueue", {"clusterQueue": "Team A"}, "clusterQueue"),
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

    assert heading.split() == ["NAME", "COHORT", "STRATEGY", "ACTIVE", "PENDING", "ADMITTED", "AGE"]
    assert row.split()[:3] == ["shown", "research", "BestEffortFIFO"]
    assert ClusterQueue.__doc__ in plane.kubectl("explain", "clusterqueue")


@pytest.mark.parametrize("mistake", [m for m in MISTAKES if m not in BEYOND_THE_CRD], ids=lambda m: m.message)
def test_the_server_rejects_what_the_structs_do(api, mistake):
    with pytest.raises(ApiError, match=r"^422") as caught:
        api.create(custom(mistake.kind, mistake.spec))

    assert (mistake.served or mistake.message) in str(caught.value)


@pytest.mark.parametrize("case", SOUND)
def test_the_server_accepts_what_the_structs_do(api, case):
    kind, spec = SOUND[case]

    assert api.create(custom(kind, spec))["spec"]["resourceGroups"] == spec["resourceGroups"]


def test_a_local_queue_cannot_move_to_another_cluster_queue(api):
    name = ref(api.create(custom("LocalQueue", {"clusterQueue": "a"}))).name

    assert api.patch("LocalQueue", name, {"spec": {"stopPolicy": "Hold"}})["spec"]["stopPolicy"] == "Hold"
    with pytest.raises(ApiError, match="clusterQueue is immutable"):
        api.patch("LocalQueue", name, {"spec": {"clusterQueue": "b"}})


def test_a_priority_class_needs_a_32_bit_value(plane, api):
    def create(**fields):
        return api.create(manifest("WorkloadPriorityClass", None, "moorage.dev/v1", **fields))

    assert plane.kubectl("get", "mwpc", ref(create(value=-7)).name, "--no-headers").split()[1] == "-7"
    for fields in ({}, {"value": 2**31}):
        with pytest.raises(ApiError, match=r"^422.*value"):
            create(**fields)


USAGE = [{"name": "spot", "resources": [{"name": "cpu", "total": "1500m", "borrowed": "0"}]}]
SHARE = {"fairSharing": {"weightedShare": 2**63 - 1}}
ACTIVE = {"type": "Active", "status": "True", "reason": "Ready", "lastTransitionTime": "2027-01-15T08:00:00Z"}
COUNTS = {"pendingWorkloads": 7, "reservingWorkloads": 3, "admittedWorkloads": 2}
STATUS = {"conditions": [ACTIVE], "flavorsReservation": USAGE, "flavorsUsage": USAGE, **COUNTS, **SHARE}


@pytest.mark.parametrize(
    ("kind", "spec", "status"),
    [(ClusterQueue, {}, STATUS), (LocalQueue, {"clusterQueue": "a"}, STATUS), (Cohort, {}, SHARE)],
)
async def test_a_status_is_replaced_whole_and_is_no_part_of_its_fact(client, api, kind, spec, status):
    created = api.create(custom(kind.__name__, spec))
    item = ref(created)

    assert (await client.write(SetStatus(item, status))).ok
    assert (await client.write(SetStatus(replace(item, uid="an-earlier-one"), {}))).status == 422
    stored = api.get(item.kind, item.name)
    assert (stored["status"], stored["metadata"]["generation"]) == (status, 1)
    project = PROJECTIONS[kind][1]
    assert project("id", msgspec.convert(stored, kind)) == project("id", msgspec.convert(stored | {"status": {}}, kind))

    assert (await client.write(SetStatus(item, {"fairSharing": {}}))).ok
    assert api.get(item.kind, item.name)["status"] == {"fairSharing": {}}


async def test_kubectl_shows_whether_a_queue_is_active_and_how_many_wait(plane, client, api):
    item = ref(api.create(custom("LocalQueue", {"clusterQueue": "a"})))
    await client.write(SetStatus(item, STATUS))

    assert plane.kubectl("get", "mlq", item.name, "--no-headers").split()[1:5] == ["a", "True", "7", "2"]
