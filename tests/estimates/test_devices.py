"""Estimates for work that asks for devices, which the nodes' allocatable resources say nothing of."""

import pytest

from tests.backfill.support import work
from tests.query.support import parsed
from tests.simulator.support import GPU, flavor, manifest, node, pod, queues

API, DRIVER = "resource.k8s.io/v1", "gpu.example.com"


def asking(count):
    return {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu", "count": count}}]}}


def cluster(strategy):
    """One node with two devices. A pod in no queue holds the first for an hour."""
    pool = {"name": "n", "resourceSliceCount": 1}
    listed = {"driver": DRIVER, "nodeName": "n", "pool": pool, "devices": [{"name": "d0"}, {"name": "d1"}]}
    result = {"request": "r", "driver": DRIVER, "pool": "n", "device": "d0"}
    consumer = {"resource": "pods", "name": "holder", "uid": "holder"}
    status = {"allocation": {"devices": {"results": [result]}}, "reservedFor": [consumer]}
    protected = {"finalizers": ["resource.kubernetes.io/delete-protection"]}
    using = {"resourceClaims": [{"name": "c", "resourceClaimName": "held"}]}
    using |= {"activeDeadlineSeconds": 3600, "terminationGracePeriodSeconds": 0}
    return [
        node("n"),
        flavor("f"),
        *queues("q", {"f": {"cpu": 9, GPU: 9}}, queueingStrategy=strategy),
        manifest(API, "DeviceClass", "gpu", spec={"extendedResourceName": GPU}),
        manifest(API, "ResourceSlice", "n", spec=listed),
        manifest(API, "ResourceClaim", "held", spec=asking(1), status=status, meta=protected),
        *(manifest(API, "ResourceClaimTemplate", f"t{count}", spec={"spec": asking(count)}) for count in (1, 2)),
        pod("holder", on="n", spec=using, meta={"uid": "holder"}),
    ]


def by_claim(name, count, limit):
    claims = [{"name": "c", "resourceClaimTemplateName": f"t{count}"}]
    return work(name, None, None, limit, template={"resourceClaims": claims})


def by_extended_resource(name, count, limit):
    return work(name, count, None, limit)


@pytest.mark.parametrize("asks", [by_claim, by_extended_resource])
@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("BestEffortFIFO", {"both": "03:00", "long": "00:00", "short": "01:00"}),
        ("StrictFIFO", {"both": "01:00", "long": "01:30", "short": "01:30"}),
        ("Backfill", {"both": "01:00", "long": "01:30", "short": "00:00"}),
    ],
)
def test_devices_are_held_freed_and_reserved(asks, strategy, expected):
    waiting = asks("both", 2, 30), asks("long", 1, 180), asks("short", 1, 20)
    told = parsed("get workloads", cluster(strategy), *waiting)["workloads"]
    assert {each["name"]: each["whyNoEstimate"] or each["latestStart"][11:16] for each in told} == expected
