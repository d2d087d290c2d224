"""Mistakes in manifests, pods that wait for their claims, and what a cluster without devices loads."""

import pytest

from moorage.config.settings import Settings
from moorage.manifests import load
from moorage.model.errors import BadInput
from moorage.watcher.core import whole_cluster
from tests.claims.objects import API, asking, claim, device_class, gpu, making, slice_of, template, using, wanting
from tests.packaging.test_startup import QUICKSTART, moorage
from tests.simulator.support import job, manifest, pod, write
from tests.watcher.conftest import Watched

BINDING = {"bindingConditions": ["attached"]}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (slice_of("n", 1, spec={"allNodes": True}), "spec: needs exactly one of nodeName, nodeSelector, allNodes and"),
        (slice_of("n", [gpu(0), gpu(0)]), "spec.devices: has the name 'gpu-0' more than once"),
        (slice_of("n", [gpu(0, "lots")]), "spec.devices[0].capacity.memory.value: 'lots' is not a quantity"),
        (slice_of("n", [gpu(0) | {"attributes": {"v": {"version": "8.0"}}}]), "'8.0' is not a semantic version"),
        (slice_of("n", [gpu(0) | {"nodeName": "n"}]), "if its slice has perDeviceNodeSelection"),
        (slice_of("n", [gpu(0) | BINDING]), "Moorage does not support bindingConditions, which the device gpu-0 has"),
        (manifest(f"{API}beta2", "DeviceTaintRule", "r"), "Moorage does not support the kind DeviceTaintRule"),
        (device_class() | {"apiVersion": f"{API}beta1"}, f"apiVersion: expected {API}"),
        (device_class(extendedResourceName="gpu"), "must be a name such as nvidia.com/gpu"),
        (
            claim("c", {"devices": {"requests": [{"name": "r", "deviceClassName": "gpu"}]}}),
            "exactly and firstAvailable",
        ),
        (claim("c", asking(wanting("All") | {"count": 2})), "count: cannot be given with allocationMode: All"),
        (claim("c", asking(wanting() | {"cuont": 2})), "did you mean count?"),
        (claim("c", asking(wanting() | {"adminAccess": True}, wanting())), "adminAccess: is for `exactly` only"),
        (template("t", asking(constraints=[{"matchAttribute": "root"}])), "must include its domain"),
        (template("t", asking(constraints=[{"matchAttribute": "a/b", "requests": ["x"]}])), "has no request 'x'"),
        (pod("p", spec={"resourceClaims": [{"name": "c"}]}), "resourceClaimName and resourceClaimTemplateName"),
    ],
)
def test_a_mistake_is_named(tmp_path, document, message):
    with pytest.raises(BadInput) as raised:
        load([write(tmp_path / "cluster.json", document)])
    assert message in str(raised.value)


@pytest.fixture
def live():
    watched = Watched(Settings())
    watched.step(*whole_cluster([]))
    return watched


def ours(name, spec, generated=""):
    status = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": generated}]} if generated else None
    return pod(name, spec=spec | {"schedulerName": "moorage"}, status=status)


def generated(name, owner, count=1):
    owners = [{"kind": "Pod", "name": owner, "uid": owner, "controller": True}]
    return claim(name, asking(wanting(count)), meta={"ownerReferences": owners})


def test_a_pod_is_not_pending_until_its_claim_exists_and_is_its_own(live):
    steps = [
        (ours("p", making("t")), 'resourceclaimtemplate "t" not found'),
        (template("t"), 'the resourceclaim for "gpu" has not been created yet'),
        (ours("p", making("t"), "p-gpu"), 'resourceclaim "p-gpu" not found'),
        (generated("p-gpu", "other"), 'resourceclaim "p-gpu" was not created for this pod (pod is not owner)'),
        (generated("p-gpu", "p"), ""),
    ]
    for document, awaits in steps:
        live.see(document)
        assert (live.state.pods["p"].awaits, "p" in live.state.pending) == (awaits, not awaits)


def test_a_pod_waits_again_if_the_claim_that_it_names_goes(live):
    live.see(claim("c"), ours("p", using("c")))
    assert "p" in live.state.pending
    live.see(claim("c", meta={"deletionTimestamp": "2027-01-01T00:00:00Z"}))
    assert live.state.pods["p"].awaits == 'resourceclaim "c" is being deleted'
    live.delete(claim("c"))
    assert live.state.pods["p"].awaits == 'resourceclaim "c" not found'


def test_pods_of_one_template_share_a_shape_unless_their_claims_differ(live):
    live.see(template("t"), *(generated(f"{name}-gpu", name, 1 + (name == "c")) for name in "abc"))
    live.see(*(ours(name, making("t"), f"{name}-gpu") for name in "abc"))
    live.delete(template("t"))
    a, b, c = (live.state.pods[name].shape for name in "abc")
    assert a is b
    assert [each.resource_claims[0].wanted.requests[0][0].count for each in (a, c)] == [1, 2]


def test_a_suspended_job_asks_for_what_its_template_does_whenever_that_is_made(live):
    live.see(job("j", "q", template=making("t"), spec={"suspend": True}))
    for count in 2, 3:
        live.see(template("t", asking(wanting(count))))
        assert live.state.controllers["j"].shape.resource_claims[0].wanted.requests[0][0].count == count


def test_a_cluster_without_devices_imports_nothing_for_them():
    _, modules = moorage("simulate", QUICKSTART)
    assert "moorage.placement.placer" in modules
    assert modules.isdisjoint({"celpy", "lark", "re2", "moorage.placement.devices.supply"})
