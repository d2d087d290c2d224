"""Profiles with no cluster: in the loader, the simulator and `convert`."""

import pytest

from moorage.config.settings import Settings
from moorage.manifests import load
from moorage.manifests.from_kueue import convert
from moorage.model.errors import BadInput
from moorage.model.meta import ObjectMeta
from moorage.model.pods import Pod, Resources
from moorage.model.profiles import Catalogue, ProfileSpec
from moorage.rules.apply_profiles import profiled
from moorage.simulator.assembly import starting_objects
from tests.simulator.support import GPU, by_name, flavor, job, manifest, node, pod, queues, simulate, write

PROFILE, OPENFAAS = "moorage.dev/profile", "com.openfaas.profile"


def profile(name, **spec):
    return manifest("moorage.dev/v1", "PlacementProfile", name, spec=spec)


def openfaas(name, **spec):
    return manifest("openfaas.com/v1", "Profile", name, namespace="openfaas", spec=spec)


def naming(names, key=PROFILE):
    return {"annotations": {key: names}}


def tolerating(key):
    return [{"key": key, "operator": "Exists"}]


@pytest.fixture
def made(tmp_path):
    def make(*objects):
        manifests = load([write(tmp_path / "a.json", *objects)]).objects
        return [each.spec for each in starting_objects(manifests, Settings()) if isinstance(each, Pod)]

    return make


def test_selected_profiles_come_first_then_openfaas_then_moorage(tmp_path):
    selecting = [profile(name, podSelector={}) for name in "zby"]
    elsewhere = profile("x", podSelector={}, namespaceSelector={"matchLabels": {"a": "b"}})
    loaded = load([write(tmp_path / "a.json", selecting, elsewhere, profile("a"), profile("c"))]).objects
    pod = ObjectMeta(annotations={PROFILE: " b, a,,", OPENFAAS: "a,c"})
    applying = Catalogue(each.object for each in loaded).applying(pod, "default", {})
    assert ([each.metadata.name for each in applying.profiles], applying.refusal("default")) == (list("yzcba"), "")


def test_the_example_places_pods_as_it_says(pytestconfig):
    objects = convert([str(pytestconfig.rootpath / "examples/profiles.yaml")]).objects
    assert sorted(each["node"] for each in simulate(objects)["pods"]) == ["pi4", "tpu-0", "tpu-1"]


def test_a_node_name_is_checked_like_any_constraint():
    pods = pod("p", 3, meta=naming("pin"), copies=2)
    result = by_name(simulate(node("a"), node("b", 64), profile("pin", podSpec={"nodeName": "a"}), pods)["pods"])
    assert (result["p-0"]["node"], result["p-1"]["node"]) == ("a", None)
    assert "Insufficient cpu" in result["p-1"]["message"]


def test_a_queued_job_is_planned_with_its_profile_and_keeps_its_flavors_tolerations():
    taints = {"taints": [{"key": key, "effect": "NoSchedule"} for key in ("gpu", "spot")]}
    work = job("train", "q", 2)
    work["spec"]["template"]["metadata"] = naming("gpu")
    result = simulate(
        node("plain"),
        node("gpu", gpus=2, spec=taints),
        flavor("spot", tolerations=tolerating("spot")),
        queues("q", {"spot": {"cpu": 8, GPU: 2}}),
        profile("gpu", podSpec={"tolerations": tolerating("gpu")}, resources={"limits": {GPU: 1}}),
        work,
    )
    assert result["workloads"][0]["flavors"] == {"cpu": "spot", GPU: "spot"}
    assert [each["node"] for each in result["pods"]] == ["gpu", "gpu"]


@pytest.mark.parametrize(
    ("own", "offered", "requests", "limits"),
    [
        ({}, Resources(limits={GPU: 1}), {GPU: 1}, {GPU: 1}),
        ({}, Resources(requests={GPU: 1}), {GPU: 1}, {GPU: 1}),
        ({"limits": {"cpu": 2}}, Resources(requests={"cpu": 1}), {"cpu": 2}, {"cpu": 2}),
        ({"requests": {"cpu": 2}}, Resources(limits={"cpu": 1}), {"cpu": 2}, {"cpu": 2}),
        ({"requests": {"cpu": 2}}, Resources(limits={"cpu": 3}), {"cpu": 2}, {"cpu": 3}),
        ({"requests": {GPU: 1}}, Resources(limits={GPU: 4}), {GPU: 1}, {GPU: 1}),
    ],
)
def test_the_first_containers_own_resources_win(own, offered, requests, limits):
    spec = {"containers": [{"name": "main", "resources": own}, {"name": "second"}]}
    profiles = [ProfileSpec(pod_spec={"containers": [{"name": "sidecar"}]}, resources=offered)]
    assert profiled(spec, ObjectMeta(), profiles, ["moorage"])["containers"] == [
        {"name": "sidecar"},
        {"name": "main", "resources": {"requests": requests, "limits": limits}},
        {"name": "second"},
    ]


def test_a_field_of_the_future_is_merged_like_any_other():
    profiles = [ProfileSpec(pod_spec={"future": {"a": 1, "b": None, "list": [2]}})]
    spec = {"future": {"b": 1, "c": 1, "list": [1]}}
    assert profiled(spec, ObjectMeta(), profiles, ["moorage"]) == {"future": {"a": 1, "c": 1, "list": [2]}}


def test_openfaas_profiles_load_and_convert_with_their_own_merge_rules(made, tmp_path):
    def affinity(kind):
        return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}}

    profiles = [
        openfaas("a", tolerations=tolerating("a"), affinity=affinity("podAffinity"), strategy={"type": "Recreate"}),
        openfaas(
            "b", tolerations=tolerating("b"), affinity=affinity("podAntiAffinity"), resources={"limits": {GPU: 1}}
        ),
    ]
    function = pod("f", meta=naming("a,b", OPENFAAS), spec={"tolerations": tolerating("own")})
    [spec] = made(profiles, function)
    assert [each.key for each in spec.tolerations[:3]] == ["own", "a", "b"]
    assert (len(spec.affinity.pod_affinity.required), len(spec.affinity.pod_anti_affinity.required)) == (0, 1)
    assert spec.containers[0].resources.requests[GPU] == 1

    objects, [warning] = convert([write(tmp_path / "faas.json", profiles, function)])
    assert [each["kind"] for each in objects] == ["PlacementProfile", "PlacementProfile", "Pod"]
    assert "spec.strategy is left out" in warning
    assert made(objects) == [spec]


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([pod("p", meta=naming("fast"))], "Pod default/p: there is no PlacementProfile 'fast'"),
        (
            [profile("vip", namespaceSelector={"matchLabels": {"a": "b"}}), pod("p", meta=naming("vip"))],
            "namespace default may not use the PlacementProfile 'vip'",
        ),
        ([pod("p", meta=naming("a", f"{PROFILE}s"))], f"did you mean {PROFILE}"),
        ([profile("p", podSpec={"volumes": [{}]})], r"spec.podSpec.volumes\[0\]: needs a name"),
        ([profile("p", podSpec={"nodeSelector": {"$patch": "merge"}})], "expected delete or replace"),
        ([profile("p", podSpec={"containers": None})], "spec.podSpec.containers: is required"),
        ([profile("p", podSpec=[])], "spec.podSpec: expected"),
        ([profile("p", tolerations=[])], "does not belong here"),
        ([profile("p", plugins={"score": {"enabled": [{"name": "Nope"}]}})], "PlacementProfile p: .*Nope"),
        ([openfaas("p", tolerations="all")], "Profile openfaas/p: spec.tolerations: expected a list"),
        ([openfaas("p", afinity={"a": 1})], "did you mean affinity"),
    ],
)
def test_a_mistake_is_named(made, objects, message):
    with pytest.raises(BadInput, match=message):
        made(objects)


def test_a_profile_named_on_a_job_and_not_its_template_is_warned_of(tmp_path):
    [warning] = load([write(tmp_path / "a.json", job("j", "q", meta=naming("fast")))]).skipped
    assert "put it on the pod template" in warning
