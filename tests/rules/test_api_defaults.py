"""Offline, objects get the defaults that the real API server gives them."""

import msgspec
import pytest

from moorage.model.quantity import amounts
from moorage.rules.api_defaults import ApiDefaults
from tests.manifests.samples import asking, container, manifest, node, pod
from tests.rig.api import ApiError
from tests.rig.process import wait_for

LIMITED = {"namespace": "limited"}
DEFAULT_CLASS = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
CONTEXT = [
    manifest("v1", "Namespace", "limited"),
    node(cpu=4, pods=10),
    manifest("scheduling.k8s.io/v1", "PriorityClass", "usual", value=5, globalDefault=True),
    manifest("scheduling.k8s.io/v1", "PriorityClass", "polite", value=9, preemptionPolicy="Never"),
    manifest(
        "node.k8s.io/v1",
        "RuntimeClass",
        "kata",
        handler="kata",
        overhead={"podFixed": {"cpu": "250m"}},
        scheduling={"nodeSelector": {"kata": "yes"}, "tolerations": [{"key": "kata", "operator": "Exists"}]},
    ),
    manifest("storage.k8s.io/v1", "StorageClass", "standard", DEFAULT_CLASS, provisioner="example.com/disk"),
    manifest(
        "v1",
        "LimitRange",
        metadata=LIMITED,
        spec={
            "limits": [
                {
                    "type": "Container",
                    "default": {"cpu": 1},
                    "defaultRequest": {"cpu": "200m"},
                    "max": {"memory": "1Gi"},
                    "min": {"ephemeral-storage": "1Mi"},
                }
            ]
        },
    ),
]
TERM = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["rev", "absent"], "mismatchLabelKeys": ["team"]}
SPREAD = {
    "maxSkew": 1,
    "topologyKey": "zone",
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {},
    "matchLabelKeys": ["rev"],
}
SMALL = {"requests": {"cpu": "300m"}}
PODS = [
    pod("plain"),
    asking("limits", requests={"cpu": 0.5}, limits={"cpu": 1, "memory": "1.5Gi", "example.com/gpu": 1}),
    pod("ranged", LIMITED, initContainers=[container("init", resources={"limits": {"cpu": 2}})]),
    pod("polite", priorityClassName="polite"),
    pod("critical", priorityClassName="system-node-critical"),
    pod("kata", runtimeClassName="kata", nodeSelector={"a": "b"}),
    pod("host", hostNetwork=True, containers=[container(ports=[{"containerPort": 80}])]),
    pod("tolerant", tolerations=[{"operator": "Exists"}]),
    pod("half-tolerant", tolerations=[{"key": "node.kubernetes.io/unreachable", "operator": "Exists"}]),
    pod(
        "pod-level",
        resources={"limits": {"cpu": 2, "memory": "1Gi"}},
        containers=[container(resources=SMALL)],
        initContainers=[container("side", resources=SMALL, restartPolicy="Always")],
    ),
    pod("pod-requests", resources={"requests": {"memory": "1Gi"}}, containers=[container(resources=SMALL)]),
    pod(
        "huge",
        resources={"limits": {"cpu": 1}},
        containers=[container(resources={"limits": {"cpu": 1, "hugepages-2Mi": "4Mi"}})],
    ),
    pod(
        "keys",
        {"labels": {"rev": "2", "team": "a"}},
        topologySpreadConstraints=[SPREAD],
        affinity={
            "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]},
            "podAntiAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": TERM}]
            },
        },
    ),
]
REFUSED = {
    "no PriorityClass gone": pod(priorityClassName="gone"),
    "no RuntimeClass gone": pod(runtimeClassName="gone"),
    "RuntimeClass kata requires yes": pod(runtimeClassName="kata", nodeSelector={"kata": "no"}),
    "2 is above the limit of 1": asking(metadata=LIMITED, requests={"cpu": 2}),
}


def claim(name, **spec):
    spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", name, spec=spec)


@pytest.fixture(scope="module")
def api(shared_control_plane):
    api = shared_control_plane.api
    for content in CONTEXT:
        api.create(content)

    def settled():
        # Admission reads from caches, which trail the writes.
        probe = pod("probe", LIMITED)
        spec = api.request("POST", "/api/v1/namespaces/limited/pods?dryRun=All", probe)["spec"]
        stored = api.request("POST", "/api/v1/namespaces/default/persistentvolumeclaims?dryRun=All", claim("probe"))
        return spec["priority"] and spec["containers"][0]["resources"] and stored["spec"].get("storageClassName")

    wait_for(settled, 30, "admission to see the classes")
    return api


@pytest.fixture
def defaults(objects):
    return ApiDefaults(objects(*CONTEXT))


def comparable(value):
    """The server rewrites quantities, 1.5Gi as 1536Mi."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {
            k: amounts(v) if k in ("requests", "limits", "overhead", "allocatable", "capacity") else comparable(v)
            for k, v in value.items()
        }
    return [comparable(item) for item in value] if isinstance(value, list | tuple) else value


def assert_same(ours, stored):
    # Decoded without the loader, which would add its defaults to both sides.
    theirs = msgspec.convert(stored, type(ours))
    assert comparable(ours) == comparable(theirs)


@pytest.mark.parametrize("content", PODS, ids=lambda content: content["metadata"]["name"])
def test_a_pod_gets_the_servers_defaults(api, objects, defaults, content):
    assert_same(defaults.pod(*objects(content)).spec, api.create(content)["spec"])


@pytest.mark.parametrize("content", [claim("unstated"), claim("none", storageClassName="")], ids=["unstated", "none"])
def test_a_claim_gets_the_servers_defaults(api, objects, defaults, content):
    ours, stored = defaults.volume_claim(*objects(content)), api.create(content)
    assert_same(ours.spec, stored["spec"])
    assert_same(ours.status, stored["status"])


def test_a_namespace_and_a_node_get_the_servers_defaults(api, objects):
    namespace, loaded = objects(*CONTEXT[:2])
    assert namespace.metadata.labels == api.get("Namespace", "limited")["metadata"]["labels"]
    assert_same(loaded.status, api.get("Node", "n")["status"])


@pytest.mark.parametrize("message", REFUSED)
def test_a_pod_that_the_server_refuses_is_refused(api, objects, defaults, message):
    with pytest.raises(ApiError):
        api.create(REFUSED[message])
    with pytest.raises(ValueError, match=message):
        defaults.pod(*objects(REFUSED[message]))


def test_a_pod_from_a_dump_is_left_as_it_is(objects, defaults):
    (dumped,) = objects(pod(metadata={"uid": "u", **LIMITED}, priorityClassName="gone"))
    assert defaults.pod(dumped) == dumped


def test_a_stated_priority_needs_no_class(objects, defaults):
    assert defaults.pod(*objects(pod(priorityClassName="gone", priority=7))).spec.priority == 7


def test_pods_that_share_a_spec_keep_their_own_namespace_and_labels(objects, defaults):
    labelled = [{"labels": {"rev": "1"}}, {"labels": {"rev": "2"}, **LIMITED}]
    written = objects(*(pod(metadata=metadata, topologySpreadConstraints=[SPREAD]) for metadata in labelled))
    assert written[0].spec is written[1].spec
    specs = [defaults.pod(each).spec for each in written]
    assert [s.topology_spread_constraints[0].label_selector.match_expressions[0].values for s in specs] == [
        ("1",),
        ("2",),
    ]
    assert [s.containers[0].resources.requests.get("cpu") for s in specs] == [None, "200m"]
