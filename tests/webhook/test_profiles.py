"""PlacementProfiles on the real API server, whose own admission plugins run before and after the webhook."""

import json

import msgspec
import pytest

from moorage.config.settings import Settings
from moorage.manifests import load
from moorage.model.pods import Pod, PodSpec
from moorage.rules.strategic_merge import MERGE_KEYS, merged
from moorage.simulator.assembly import starting_objects
from tests.rig.api import ApiError
from tests.rig.process import wait_for
from tests.webhook.objects import PROFILE, QUEUE, deployment, inside, job, pod, profile

pytestmark = pytest.mark.usefixtures("webhook")

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ARM = {"matchExpressions": [{"key": "arch", "operator": "In", "values": ["arm"]}]}


def tolerating(*keys):
    return [{"key": key, "operator": "Exists"} for key in keys]


def spread(key, skew=1):
    return {"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule"}


def named(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def runtime(name, cpu):
    scheduling = {"nodeSelector": {"runtime": name}, "tolerations": tolerating(name)}
    overhead = {"podFixed": {"cpu": cpu}}
    return named("node.k8s.io/v1", "RuntimeClass", name, handler=name, overhead=overhead, scheduling=scheduling)


def dry_run(api, obj):
    return api.request("POST", f"/api/v1/namespaces/{obj['metadata']['namespace']}/pods?dryRun=All", obj)


def eventually(call):
    """The API server's own plugins read classes from a cache, which lags."""

    def attempt():
        try:
            return call()
        except ApiError as error:
            if error.status != 403:
                raise
            return None

    return wait_for(attempt)


def test_profiles_win_over_the_pod_and_the_simulator_agrees(user, ns, tmp_path):
    first = {
        "topologySpreadConstraints": [spread("zone"), spread("rack")],
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [ARM]}}},
        "tolerations": tolerating("profile"),
        "schedulerName": "other",
        "priorityClassName": "high",
        "runtimeClassName": "sandbox",
        "terminationGracePeriodSeconds": 99,
        "nodeSelector": {"dropped": None},
        "nodeName": "n1",
        "notInventedYet": {"depth": 1},
    }
    limits = {"limits": [{"type": "Container", "default": {"memory": "1Gi", "ephemeral-storage": "1Gi"}}]}
    objects = [
        named("scheduling.k8s.io/v1", "PriorityClass", "low", value=1),
        named("scheduling.k8s.io/v1", "PriorityClass", "high", value=100, preemptionPolicy="Never"),
        runtime("plain", "10m"),
        runtime("sandbox", "250m"),
        inside(ns, named("v1", "LimitRange", "defaults", spec=limits)),
        profile("first", podSpec=first, resources={"limits": {"example.com/tpu": "1", "cpu": 1, "memory": "2Gi"}}),
        profile("second", podSpec={"terminationGracePeriodSeconds": 10}),
    ]
    for obj in objects:
        user.create(obj)
    wait_for(lambda: dry_run(user, inside(ns, pod()))["spec"]["containers"][0]["resources"])
    own = {
        "containers": [{"name": "main", "image": "app", "resources": {"limits": {"cpu": "2"}}}],
        "topologySpreadConstraints": [spread("zone", 5), spread("host")],
        "tolerations": tolerating("own"),
        "priorityClassName": "low",
        "runtimeClassName": "plain",
        "nodeSelector": {"dropped": "yes", "kept": "yes"},
    }
    written = inside(ns, pod(None, {PROFILE: "first, second"}, **own))
    spec = eventually(lambda: user.create(written))["spec"]

    assert spec["topologySpreadConstraints"] == [spread("zone"), spread("rack"), spread("host")]
    on_n1 = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}
    assert (spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"], spec.get("nodeName")) == (
        [ARM | on_n1],
        None,
    )
    defaults = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"]
    assert [each["key"] for each in spec["tolerations"]] == ["profile", *defaults, "sandbox"]
    assert (spec["schedulerName"], spec["terminationGracePeriodSeconds"]) == ("other", 10)
    assert (spec["priorityClassName"], spec["priority"], spec["preemptionPolicy"]) == ("high", 100, "Never")
    assert (spec["overhead"], spec["nodeSelector"]) == ({"cpu": "250m"}, {"kept": "yes", "runtime": "sandbox"})
    amounts = {"cpu": "2", "memory": "2Gi", "example.com/tpu": "1", "ephemeral-storage": "1Gi"}
    assert spec["containers"][0]["resources"] == {"requests": amounts, "limits": amounts}
    # This server has no such field in a pod, but keeps it in the profile for one that has.
    assert user.get("PlacementProfile", "first")["spec"]["podSpec"] == first

    (tmp_path / "all.json").write_text(json.dumps([*objects, written]))
    offline = starting_objects(load([str(tmp_path)]).objects, Settings())
    assert [each.spec for each in offline if isinstance(each, Pod)] == [msgspec.convert(spec, PodSpec)]


def test_a_jobs_pods_keep_what_its_admission_added(user, ns):
    patch = {"tolerations": tolerating("profile"), "nodeSelector": {"$patch": "replace", "disk": "ssd"}}
    user.create(profile("batch", podSpec=patch, resources={"requests": {"cpu": 3}}))
    written = job({QUEUE: "q"})
    written["spec"]["template"]["metadata"] = {"annotations": {PROFILE: "batch"}}
    made = user.create(inside(ns, written))
    template = made["spec"]["template"]
    assert (made["spec"]["suspend"], template["spec"]["schedulerName"]) == (True, "moorage")
    assert template["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "3"}

    template["spec"]["tolerations"] += tolerating("flavor")
    template["spec"]["nodeSelector"]["pool"] = "spot"
    owner = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "name": "work",
        "uid": made["metadata"]["uid"],
        "controller": True,
    }
    template["metadata"] |= {"name": "work-0", "namespace": ns, "ownerReferences": [owner]}
    as_planned = dry_run(user, template)["spec"]
    # As for a profile that is newer than the Job.
    del template["metadata"]["annotations"]["moorage.dev/applied-profiles"]
    for spec in (as_planned, dry_run(user, template)["spec"]):
        assert [each["key"] for each in spec["tolerations"]][:2] == ["profile", "flavor"]
        assert spec["nodeSelector"] == {"disk": "ssd", "pool": "spot"}


def test_a_selector_or_openfaas_chooses_profiles_too(user, ns):
    user.create(profile("selecting", podSelector={"matchLabels": {"fn": ns}}, percentageOfNodesToScore=50))
    user.create(profile("faas", podSpec={"terminationGracePeriodSeconds": 3}))
    wait_for(lambda: dry_run(user, inside(ns, pod({"fn": ns})))["spec"]["schedulerName"] == "moorage")
    spec = dry_run(user, inside(ns, pod(None, {"com.openfaas.profile": "faas"})))["spec"]
    assert (spec["schedulerName"], spec["terminationGracePeriodSeconds"]) == ("default-scheduler", 3)


def test_an_unknown_or_forbidden_profile_is_refused_by_name_until_it_is_not(plane, user, ns):
    written = inside(ns, pod(None, {PROFILE: "vip"}))
    with pytest.raises(ApiError, match="there is no PlacementProfile 'vip'"):
        user.create(written)
    owner = deployment()
    owner["spec"]["template"]["metadata"]["annotations"] = {PROFILE: "vip"}
    with pytest.raises(Exception, match="its pods will be refused: there is no PlacementProfile 'vip'"):
        plane.kubectl("create", "--warnings-as-errors", "-f", "-", input=json.dumps(inside(ns, owner)))
    user.create(profile("vip", namespaceSelector={"matchLabels": {"tier": "vip"}}, podSpec={"hostname": "vip"}))
    with pytest.raises(ApiError, match=f"namespace {ns} may not use the PlacementProfile 'vip'"):
        user.create(written)
    user.patch("Namespace", ns, {"metadata": {"labels": {"tier": "vip"}}})
    assert user.create(written)["spec"]["hostname"] == "vip"


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        (
            {"podSpec": {"resourceClaims": [{"name": "a", "resourceClaimName": "b"}]}},
            "does not support spec.podSpec.resourceClaims",
        ),
        ({"podSpec": {"tolerrations": []}}, "did you mean tolerations"),
        ({"plugins": {"filter": {"disabled": [{"name": "NodeResourcesFit"}]}}}, "cannot be disabled"),
        ({"replicas": {"targets": [{"count": 1}]}}, "either nodeName or nodeSelector"),
    ],
)
def test_a_bad_profile_is_refused(user, spec, why):
    with pytest.raises(ApiError, match=why):
        user.create(profile("bad", **spec))


def test_the_merge_keys_are_the_servers(user):
    schemas = user.request("GET", "/openapi/v3/api/v1")["components"]["schemas"]

    def keys(schema, path):
        if key := schema.get("x-kubernetes-patch-merge-key"):
            yield path, key
        elif schema.get("type") == "array":
            return
        for inner in (*schema.get("allOf", ()), *filter(None, [schema.get("items")])):
            yield from keys(inner, path)
        if "$ref" in schema:
            yield from keys(schemas[schema["$ref"].rpartition("/")[2]], path)
        for name, inner in schema.get("properties", {}).items():
            # A claim template's metadata may hold only labels and annotations.
            if name != "metadata":
                yield from keys(inner, (*path, name))

    assert dict(keys(schemas["io.k8s.api.core.v1.PodSpec"], ())) == MERGE_KEYS


def test_a_merge_gives_what_the_servers_strategic_merge_gives(plane, ns):
    def env(*names, value="old"):
        return [{"name": name, "value": value} for name in names]

    template = pod(
        containers=[{"name": name, "image": "app", "env": env("A", "B", "C"), "args": ["x", "y"]} for name in "ab"],
        tolerations=tolerating("a", "b"),
        nodeSelector={"a": "1", "b": "2"},
        topologySpreadConstraints=[spread("zone"), spread("host")],
        volumes=[{"name": "v", "emptyDir": {}}],
        affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [ARM]}}},
    )
    made = plane.api.create(inside(ns, named("v1", "PodTemplate", "t", template={"spec": template["spec"]})))
    for patch in (
        {"tolerations": tolerating("c"), "nodeSelector": {"a": None, "c": "3"}, "affinity": None},
        {"nodeSelector": {"$patch": "replace", "z": "1"}, "tolerations": None},
        {"containers": [{"name": "b", "args": ["z"], "env": env("C", "N", "A", value="new")}]},
        {"containers": [{"name": "b", "env": env("N", "B", "M", value="new")}, {"name": "a", "args": None}]},
        {"containers": [{"name": "a", "$patch": "delete"}, {"name": "b", "env": [{"$patch": "replace"}, *env("Z")]}]},
        {"topologySpreadConstraints": [spread("rack"), {"topologyKey": "host", "maxSkew": 4}]},
        {"volumes": [{"name": "v", "$retainKeys": ["name", "nfs"], "nfs": {"server": "s", "path": "/"}}]},
        {
            "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [ARM, ARM]}}},
            "hostAliases": [{"ip": "10.0.0.1"}],
        },
    ):
        path, strategic = f"/api/v1/namespaces/{ns}/podtemplates/t?dryRun=All", "application/strategic-merge-patch+json"
        theirs = plane.api.request("PATCH", path, {"template": {"spec": patch}}, strategic)["template"]["spec"]
        assert merged(made["template"]["spec"], patch) == theirs
        assert merged(theirs, patch) == theirs
