"""Kueue's provisioning check becomes a flavor's `spec.provisioning`, for `convert` and for every command that loads."""

import pytest

from moorage.manifests import load
from moorage.manifests.from_kueue import convert
from moorage.model.errors import BadInput
from moorage.model.queues import ResourceFlavor
from tests.simulator.support import job, manifest, resource_group, write

KUEUE = "kueue.x-k8s.io/v1beta2"
FIELDS = {"provisioningClassName": "atomic", "managedResources": ["cpu"], "retryStrategy": {"backoffLimitCount": 2}}
FLAVORS = [manifest(KUEUE, "ResourceFlavor", name) for name in "ab"]


def queue(*rules, name="q", version=KUEUE, **spec):
    spec |= {"resourceGroups": [resource_group({"a": {"cpu": 1}, "b": {"cpu": 1}})]}
    spec |= {"admissionChecksStrategy": {"admissionChecks": list(rules)}} if rules else {}
    return manifest(version, "ClusterQueue", name, spec=spec)


def check(name="c", controller="kueue.x-k8s.io/provisioning-request", **fields):
    named = {"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": name}
    return [
        manifest(KUEUE, "AdmissionCheck", name, spec={"controllerName": controller, "parameters": named}),
        manifest(KUEUE, "ProvisioningRequestConfig", name, spec=FIELDS | fields),
    ]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (queue({"name": "c", "onFlavors": ["b"]}), [False, True]),
        (queue({"name": "c"}), [True, True]),
        (queue(version="kueue.x-k8s.io/v1beta1", admissionChecks=["c"]), [True, True]),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_check_is_folded_into_its_flavors_in_any_order(tmp_path, given, expected, step):
    path = write(tmp_path / "in.json", [*FLAVORS, given, *check()][::step])
    objects, warnings = convert([path])
    *flavors, converted = objects[::step]
    assert [each.get("spec") == {"autoscaled": True, "provisioning": FIELDS} for each in flavors] == expected
    assert (list(converted["spec"]), warnings) == (["resourceGroups"], [])
    loaded = [each.object for each in load([path]).objects]
    assert loaded == [each.object for each in load([write(tmp_path / "out.json", objects)]).objects]
    assert [bool(each.spec.provisioning) for each in loaded if isinstance(each, ResourceFlavor)][::step] == expected


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([FLAVORS, queue({"name": "c"})], "ClusterQueue q: .*admission checks.* for c: only an AdmissionCheck of"),
        ([check(controller="kueue.x-k8s.io/multikueue"), FLAVORS, queue({"name": "c"})], "the kind AdmissionCheck"),
        ([FLAVORS, queue({"name": "c"}), check()[:1]], "the ProvisioningRequestConfig that .* is not in the input"),
        ([queue({"name": "c"}), check()], "ResourceFlavor a, which is not in the input"),
        (
            [FLAVORS, queue({"name": "c"}), queue({"name": "d"}, name="r"), check(), check("d", parameters={"x": "1"})],
            "ClusterQueue r: .*ResourceFlavor a would have two ways of provisioning",
        ),
        ([FLAVORS, queue({"name": "c"}), check(newField=1)], "ProvisioningRequestConfig c: spec.newField"),
        ([FLAVORS, queue({"name": "c"}), check(provisioningClassName="A B")], "Config c: spec.provisioningClassName"),
        ([FLAVORS, queue({"onFlavors": []}), check()], r"spec.admissionChecksStrategy.admissionChecks\[0\]"),
    ],
)
@pytest.mark.parametrize("read", [load, convert])
def test_what_cannot_be_folded_is_refused_by_name(tmp_path, objects, message, read):
    with pytest.raises(BadInput, match=message):
        read([write(tmp_path / "in.json", *objects)])


def test_it_warns_of_a_queue_that_gains_a_check_and_of_a_check_that_is_not_used(tmp_path):
    queues = queue({"name": "c", "onFlavors": ["a"]}), queue(name="plain")
    gains, unused = convert([write(tmp_path / "in.json", FLAVORS, *queues, check(), check("idle"))]).warnings
    assert "ClusterQueue plain: it asks by ProvisioningRequest too" in gains
    assert "AdmissionCheck idle: left out" in unused


def test_a_jobs_own_parameters_are_respelt(tmp_path):
    given = job("j", "q", meta={"annotations": {"provreq.kueue.x-k8s.io/maxRunDurationSeconds": "600"}})
    [converted] = convert([write(tmp_path / "in.json", given)]).objects
    assert converted["metadata"]["annotations"] == {"provreq.moorage.dev/maxRunDurationSeconds": "600"}
