"""Anybody who may edit an object can write JSON on it that is nested deeper than the decoder can follow."""

import asyncio
import json
import zlib
from base64 import b64encode
from types import SimpleNamespace

import pytest

from moorage.events.accounts import read_copy
from moorage.kube.leases import LeaseStore
from moorage.model.cluster import Namespace
from moorage.model.meta import ObjectMeta
from moorage.rules.added_tolerations import of_namespace
from tests.binder.support import nodes_of
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, node, queues

NESTED = '{"unknown":' + "[" * 8000 + "]" * 8000 + "}"


@pytest.mark.parametrize("annotation", ["moorage.dev/admission", "moorage.dev/attempt"])
def test_an_annotation_that_is_nested_too_deeply_is_passed_over(annotation):
    odd = job("odd", "q", meta={"annotations": {annotation: NESTED}})

    @scenario(node("n"), flavor("f"), *queues("q", {"f": {"cpu": 2}}), odd, job("other", "q"))
    async def _(world):
        world.start()
        await world.settle()
        assert nodes_of(world, "odd") == nodes_of(world, "other") == ["n"]


def test_a_copy_of_accounts_that_is_nested_too_deeply_is_unreadable():
    with pytest.raises(ValueError, match="is unreadable"):
        read_copy(b64encode(zlib.compress(NESTED.encode())).decode())


def test_a_namespaces_default_tolerations_that_are_nested_too_deeply_add_nothing():
    annotations = {"scheduler.alpha.kubernetes.io/defaultTolerations": f"[{NESTED}]"}
    assert of_namespace(Namespace(metadata=ObjectMeta(name="odd", annotations=annotations))) == ()


def test_a_tenants_lease_that_is_nested_too_deeply_hides_no_other():
    spec = {"holderIdentity": "a", "leaseDurationSeconds": 15, "renewTime": "2999-01-01T00:00:00Z"}
    lease = {"metadata": {"name": "binder", "namespace": "ours", "resourceVersion": "1"}, "spec": spec}
    odd = {"metadata": lease["metadata"] | {"managedFields": "DEEP"}, "spec": spec | {"holderIdentity": ""}}

    async def call(request):
        return SimpleNamespace(body=json.dumps({"items": [odd, lease]}).replace('"DEEP"', NESTED).encode())

    assert asyncio.run(LeaseStore(SimpleNamespace(call=call), "ours").held("binder")) == [("ours", "a", 15)]
