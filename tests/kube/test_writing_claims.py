"""Writes to resource claims, on the real API server and on the simulated one, which must answer alike."""

import msgspec
import pytest

from moorage.config.settings import Settings
from moorage.events.writes import DeleteObject, PatchClaim, ReserveClaim, SetClaimStatus
from moorage.model.devices import Allocation, Consumer, ResourceClaim, ResourceClaimStatus
from moorage.simulator.assembly import Cluster
from moorage.simulator.cluster.api import SimulatedKubernetes
from tests.claims.objects import API, DRIVER, FINALIZER, allocation, asking, claim
from tests.kube.objects import ref, unique, version

# The rig's client stores these with spaces, and with their keys in this order.
PARAMETERS = {"z": None, "a": [1, {"k": None}], "text": "<é&>"}
CONFIG = {"opaque": {"driver": DRIVER, "parameters": PARAMETERS}}


def pods(*names):
    return tuple(Consumer("pods", name, f"uid-{name}") for name in names)


def allocated(index=0, *consumers, config=()):
    written = allocation("n1", index)
    written["devices"]["config"] = [{"source": "FromClaim", **each} for each in config]
    return ResourceClaimStatus(msgspec.convert(written, Allocation), pods(*consumers))


def status_path(item):
    return f"/apis/{API}/namespaces/default/resourceclaims/{ref(item).name}/status"


def reserved(item):
    return sorted(each["name"] for each in item["status"].get("reservedFor", ()))


# Each is a list of writes, as a kind, the fields after the version, and the status that is expected.
PROTECT, DELETE = (PatchClaim, ((FINALIZER,),), 200), (DeleteObject, (), 200)
STORIES = {
    "the usual life": [
        PROTECT,
        (SetClaimStatus, (allocated(0, "a"),), 200),
        (ReserveClaim, (pods("b", "c"),), 200),
        (ReserveClaim, ((), ("uid-a",)), 200),
        (SetClaimStatus, (ResourceClaimStatus(),), 200),
        (SetClaimStatus, (allocated(1, "d"),), 200),
    ],
    "an allocation is immutable": [(SetClaimStatus, (allocated(0),), 200), (SetClaimStatus, (allocated(1),), 422)],
    "no reservation without one": [(ReserveClaim, (pods("a"),), 422)],
    "no 257th reservation": [
        (SetClaimStatus, (allocated(0, *map(str, range(256))),), 200),
        (ReserveClaim, (pods("more"),), 422),
    ],
    "nothing new while it is being deleted": [
        PROTECT,
        (SetClaimStatus, (allocated(0, "a"),), 200),
        DELETE,
        (ReserveClaim, (pods("b"),), 422),
        (PatchClaim, ((FINALIZER, "example.com/more"),), 422),
        (ReserveClaim, ((), ("uid-a",)), 200),
    ],
}


@pytest.mark.parametrize("story", STORIES)
async def test_both_servers_answer_alike(client, api, story):
    name = ref(api.create(claim(unique("claim")))).name
    cluster = Cluster([], lambda: 0.0, Settings())
    cluster.store.create(msgspec.convert(claim(name, namespace="default"), ResourceClaim))
    servers = {
        client: lambda: msgspec.convert(api.get("ResourceClaim", name), ResourceClaim),
        SimulatedKubernetes(cluster.store, cluster.agenda): lambda: cluster.store.get(ResourceClaim, ("default", name)),
    }

    ends = []
    for server, read in servers.items():
        for kind, fields, expected in STORIES[story]:
            write = kind(read().ref, read().metadata.resource_version, *fields)
            written = await server.write(write)
            assert written.status == expected, written.message
            if written.ok:
                assert (await server.write(write)).status == 409
        ends.append((read().status.allocation, set(read().status.reserved_for), read().metadata.finalizers))
    assert ends[0] == ends[1]


async def test_opaque_parameters_are_written_whole_and_in_a_form_that_others_can_write_after(client, api):
    made = api.create(claim(unique("claim")))
    assert (await client.write(SetClaimStatus(ref(made), version(made), allocated(0, "a", config=[CONFIG])))).ok

    # A driver reports on a device by server-side apply.
    device = {"driver": DRIVER, "pool": "n1", "device": "gpu-0"}
    body = {"apiVersion": API, "kind": "ResourceClaim", "status": {"devices": [device]}}
    now = api.request("PATCH", f"{status_path(made)}?fieldManager=driver", body, "application/apply-patch+yaml")

    assert now["status"]["allocation"]["devices"]["config"][0]["opaque"]["parameters"] == PARAMETERS
    assert (await client.write(SetClaimStatus(ref(now), version(now), ResourceClaimStatus()))).ok
    assert api.get("ResourceClaim", ref(made).name)["status"] == {}


async def test_a_claim_whose_parameters_were_stored_with_spaces_can_be_changed(client, api):
    made = claim(unique("claim"), asking(config=[CONFIG]), meta={"finalizers": ["example.com/own"]})
    made = api.create(made)
    made["status"] = msgspec.to_builtins(allocated(0, "a", "b", config=[CONFIG]))
    first = api.request("PUT", status_path(made), made)

    async def written(kind, *fields):
        before = api.get("ResourceClaim", ref(made).name)
        answer = await client.write(kind(ref(before), version(before), *fields))
        assert answer.ok, answer.message
        return api.get("ResourceClaim", ref(made).name)

    await written(PatchClaim, ("example.com/own", FINALIZER), {"note": "old"})
    metadata = (await written(PatchClaim, (FINALIZER,), {"note": "new"}))["metadata"]
    last = await written(ReserveClaim, pods("c"), ("uid-a",))

    assert (metadata["finalizers"], metadata["annotations"]) == ([FINALIZER], {"note": "new"})
    assert (reserved(last), last["spec"]) == (["b", "c"], first["spec"])
    assert (await client.write(PatchClaim(ref(first), version(first), ()))).status == 409
