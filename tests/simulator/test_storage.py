import pytest

from moorage.events.writes import ReserveVolume, SelectNode
from moorage.model.selectors import having
from moorage.model.storage import PersistentVolume, PersistentVolumeClaim
from tests.simulator.support import ZONE, claim, claim_spec, node, pod, storage_class, volume

LOCAL = "kubernetes.io/no-provisioner"


def bound_volume(bench, name="c"):
    """Checks both halves of the binding."""
    item = bench.get(PersistentVolumeClaim, name)
    if "pv.kubernetes.io/bind-completed" not in item.metadata.annotations:
        return None
    found = bench.get(PersistentVolume, item.spec.volume_name)
    assert (item.status.phase, found.status.phase, found.spec.claim_ref.uid) == ("Bound", "Bound", item.metadata.uid)
    return found


def reach(found):
    required = found.spec.node_affinity.required
    return required and required.node_selector_terms[0].match_expressions


def allowed(key, *values):
    return {"allowedTopologies": [{"matchLabelExpressions": [{"key": key, "values": values}]}]}


def test_an_immediate_claim_takes_the_smallest_volume_that_suits_it(cluster):
    gold = {"tier": "gold"}
    bench = cluster(
        claim("c", "fast", "2Gi", spec={"selector": {"matchLabels": gold}}),
        storage_class("fast"),
        volume("large", "fast", "9Gi", labels=gold),
        volume("right", "fast", "3Gi", labels=gold),
        volume("small", "fast", "1Gi", labels=gold),
        volume("unlabelled", "fast", "2Gi"),
        volume("other-class", "slow", "2Gi", labels=gold),
        volume("block", "fast", "2Gi", labels=gold, spec={"volumeMode": "Block"}),
        volume("read-only", "fast", "2Gi", labels=gold, spec={"accessModes": ["ReadOnlyMany"]}),
    )
    assert bound_volume(bench).metadata.name == "right"
    assert bench.get(PersistentVolume, "large").status.phase == "Available"


def test_a_volume_serves_one_claim_and_the_next_waits_for_another(cluster):
    volumes = [volume("v", "local"), volume("late", "local", submit="1m")]
    bench = cluster(storage_class("local", provisioner=LOCAL), claim("a", "local"), claim("b", "local"), volumes)
    assert (bound_volume(bench, "a").metadata.name, bound_volume(bench, "b")) == ("v", None)
    bench.advance()
    assert bound_volume(bench, "b").metadata.name == "late"


def test_an_immediate_claim_that_no_volume_suits_is_provisioned_where_its_class_allows(cluster):
    fast = storage_class("fast", provisioner="kubernetes.io/aws-ebs", **allowed(ZONE, "b", "c"))
    found = bound_volume(cluster(fast, claim("c", "fast", "5Gi")))
    assert (found.spec.csi.driver, found.spec.capacity) == ("ebs.csi.aws.com", {"storage": "5Gi"})
    assert reach(found) == having({ZONE: "b"})


@pytest.mark.parametrize(
    ("topologies", "labels", "expected"),
    [
        ({}, {ZONE: "b"}, {ZONE: "b"}),
        (allowed("rack", "1", "2"), {ZONE: "b", "rack": "2"}, {"rack": "2"}),
        ({}, {}, {}),
    ],
)
def test_a_claim_that_waits_is_provisioned_for_the_selected_node(cluster, topologies, labels, expected):
    bench = cluster(node("n", labels=labels), storage_class("fast", wait=True, **topologies), claim("c", "fast"))
    assert bound_volume(bench) is None
    waiting = bench.get(PersistentVolumeClaim, "c")
    assert bench.write(SelectNode(waiting.ref, "999", "n")) == 409
    assert bench.write(SelectNode(waiting.ref, waiting.metadata.resource_version, "n")) == 200
    assert reach(bound_volume(bench)) == (having(expected) or None)


def test_reserving_a_volume_completes_the_binding(cluster):
    bench = cluster(storage_class("local", provisioner=LOCAL, wait=True), claim("c", "local"), volume("v", "local"))
    assert bound_volume(bench) is None
    free, waiting = bench.get(PersistentVolume, "v"), bench.get(PersistentVolumeClaim, "c")
    reservation = ReserveVolume(free.ref, free.metadata.resource_version, waiting.ref)
    assert [bench.write(reservation), bench.write(reservation)] == [200, 409]
    assert bound_volume(bench).metadata.name == "v"


@pytest.mark.parametrize(
    ("claim_fields", "volume_fields", "binds"),
    [
        ({"volumeName": "v"}, {}, True),
        ({}, {"claimRef": {"namespace": "default", "name": "c"}}, True),
        ({"volumeName": "v"}, {"storageClassName": "other"}, False),
        ({"volumeName": "v"}, {"claimRef": {"namespace": "default", "name": "other"}}, False),
        ({}, {"claimRef": {"namespace": "default", "name": "c", "uid": "of-an-earlier-claim"}}, False),
        ({"volumeName": "missing"}, {}, False),
    ],
)
def test_a_claim_and_a_volume_written_for_each_other_are_bound(cluster, claim_fields, volume_fields, binds):
    pair = [claim("c", "local", spec=claim_fields), volume("v", "local", spec=volume_fields)]
    assert bool(bound_volume(cluster(storage_class("local", provisioner=LOCAL, wait=True), pair))) == binds


def test_an_ephemeral_volume_has_a_claim_for_as_long_as_its_pod_exists(cluster):
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("fast")}}}
    bench = cluster(storage_class("fast"), pod("p", spec={"volumes": [scratch]}))
    assert bound_volume(bench, "p-scratch")
    assert bench.get(PersistentVolumeClaim, "p-scratch").metadata.controller.uid == bench.pod("p").metadata.uid
    bench.delete("p")
    assert bench.names(PersistentVolumeClaim) == bench.names(PersistentVolume) == []
